//! A complete kernel: the feature map from rows to points, and the function of two points.

use std::sync::Arc;

use super::{KernelFunction, L1Term, WIDTH_COUNT};
use crate::data::{Features, Sample};
use crate::error::{Result, ensure};
use crate::features::{FeatureMap, FeatureTransform, Marginal};

/// The learnt parameters of a kernel, relative to the isotropic one. Unlike a [`KernelSpec`], they
/// can be applied to another training set.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct KernelParams {
    pub metric: FeatureTransform,
    /// The mixture weights of the widths in the RBF term and in the L1 term.
    pub width_mix: Option<[f64; WIDTH_COUNT]>,
    pub l1_mix: Option<[f64; WIDTH_COUNT]>,
}

/// Immutable: a different γ or different parameters give a new value.
#[derive(Clone, Debug)]
pub(crate) struct KernelSpec {
    pub map: Arc<FeatureMap>,
    pub function: KernelFunction,
}

impl KernelSpec {
    /// Applies `params` to this isotropic kernel. If they have an L1 term, `marginals` must be
    /// those of `sample`.
    pub fn with_params(
        &self,
        params: &KernelParams,
        x: Features,
        sample: &Sample,
        marginals: &[Marginal],
    ) -> Result<Self> {
        if *params == KernelParams::default() {
            return Ok(self.clone());
        }
        let map = self.map.with_transform(&params.metric, x, sample, marginals)?;
        ensure!(
            map.output_count() > 0,
            Parameter,
            "smoothing must give a positive weight to at least 1 non-constant column of X; got 0"
        );
        let levels = map.coordinates.iter().filter(|c| c.variable.has_levels()).count();
        let numbers = map.coordinates.len() - levels;
        let l1 = params.l1_mix.map(|mix| L1Term { numbers, levels, mix });
        let map = FeatureMap {
            scaler: crate::features::Scaler {
                sparse: map.scaler.sparse.filter(|_| l1.is_none()),
                ..map.scaler
            },
            ..map
        };
        Ok(Self {
            map: Arc::new(map),
            function: KernelFunction { mix: params.width_mix, l1, ..self.function },
        })
    }

    pub fn to_params(&self) -> KernelParams {
        let KernelFunction { mix, l1, .. } = self.function;
        KernelParams {
            metric: self.map.to_transform(),
            width_mix: mix,
            l1_mix: l1.map(|term| term.mix),
        }
    }

    pub fn with_gamma(&self, gamma: f64) -> Self {
        Self { map: self.map.clone(), function: KernelFunction { gamma, ..self.function } }
    }
}
