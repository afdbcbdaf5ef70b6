"""Export to ONNX, as methods that import nothing until they are called."""

from functools import partial
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

if TYPE_CHECKING:
    from onnx import ModelProto


class Exportable:
    def to_onnx(
        self, *, dtype: DTypeLike | None = None, combine_inputs: bool = False
    ) -> "ModelProto":
        """Export the model as an ONNX graph of standard operators, with the extra ``onnx``.

        After a fit on a matrix, the input is one matrix, ``X``. After a fit on a table, each
        column is a tensor of shape (rows, 1) under its own name. Categories are text, dates are
        seconds since 1970, and a missing value is NaN or "".

        Parameters
        ----------
        dtype : {numpy.float32, numpy.float64}, optional
            The dtype of the numeric inputs. By default it is float32, or float64 where rounding to
            float32 would change the predictions. Dates and durations are always float64.
        combine_inputs : bool, default=False
            Whether a table's numeric columns are one input, ``X``, and its text columns another,
            ``X_text``. The metadata entries of those names list the columns. This lowers the
            latency for a wide table.

        Returns
        -------
        onnx.ModelProto
            Its outputs are ``label`` and ``probabilities``. A model without probabilities has
            ``scores``, its decision values, in their place. A regressor has only ``prediction``.

        Raises
        ------
        ValueError
            For ``decoder="lp"``, a callable kernel, or a graph of over 2 GB.

        Examples
        --------
        >>> from probsvm import SVC
        >>> model = SVC().fit([[0.0], [1.0]], ["no", "yes"])
        >>> [output.name for output in model.to_onnx().graph.output]
        ['label', 'scores']
        """
        from .onnx._export import export_model

        return export_model(self, dtype, combine_inputs)

    # skl2onnx calls these three methods on an estimator whose type is not registered.

    def onnx_parser(self) -> Any:
        """For skl2onnx: the function that declares this model's outputs."""
        from .onnx._skl2onnx import declare_outputs

        return partial(declare_outputs, self)

    def onnx_shape_calculator(self) -> Any:
        """For skl2onnx: the function that gives the outputs their shapes."""
        from .onnx._skl2onnx import set_shapes

        return set_shapes

    def onnx_converter(self) -> Any:
        """For skl2onnx: the function that adds this model's nodes to a graph."""
        from .onnx._skl2onnx import convert_model

        return convert_model
