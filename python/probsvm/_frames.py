"""Placeholders for two classes that 0.1.0 pickles refer to. The model's bytes hold their state."""


class Encoding:
    pass


class Column:
    def __new__(cls, *fields: object) -> Column:
        return super().__new__(cls)
