"""Arrow arrays of a chosen type, for the columns of Parquet and ORC files."""

from decimal import Decimal

import pyarrow as pa


def typed(kind: pa.DataType):
    return lambda *values: pa.array(values, kind)


i8, i16, i32, i64 = map(typed, (pa.int8(), pa.int16(), pa.int32(), pa.int64()))
f32, f64, text = map(typed, (pa.float32(), pa.float64(), pa.string()))


def decimals(precision: int, scale: int, *values: str) -> pa.Array:
    return pa.array(map(Decimal, values), pa.decimal128(precision, scale))


def timestamps(unit: str, *values) -> pa.Array:
    return pa.array(values, pa.timestamp(unit))
