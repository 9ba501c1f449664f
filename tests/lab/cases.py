"""Tables as they go wrong in the field, and healthy ones that only look wrong."""

import datetime as dt
import gzip

import pyarrow as pa
from arrays import decimals, f32, f64, i8, i16, i32, i64, text, timestamps
from kit import (
    AVRO,
    HEADER,
    HIVEJSON,
    LAZY,
    OPENCSV,
    OPENX,
    ORC,
    PARQUET,
    REGEX,
    Case,
    File,
    Owed,
    Part,
    avro,
    delimited,
    jsonl,
    orc,
    parquet,
)  # fmt: skip

NOON = dt.datetime(2026, 3, 1, 12, 30, 15)
DRIFT = "type_drift|mixed_types"
FRAMING = "format_mismatch|malformed_record"
BLANK = "all_null_column|missing_column"

ORDERS = "id bigint; note string"
orders = parquet(id=i64(1, 2), note=text("a", "b"))
more_orders = parquet(id=i64(3, 4), note=text("c", None))
AMOUNTS = "id int; amount int"
amounts = jsonl('{"id":1,"amount":4}', '{"id":2,"amount":7}')
PEOPLE = "id int; name string; score double"
people = delimited("1,ann,1.5\n2,bo,2.25\n")

EVERY_TYPE = (
    "bin binary; ok boolean; day date; price decimal(10,2); ratio double; share float; "
    "n int; big bigint; label string; seen timestamp"
)
EVERY_TYPE_CSV = (
    "bin,ok,day,price,ratio,share,n,big,label,seen\n"
    "Z2x1ZQ==,true,2026-01-05,321.75,1.618034,2.5,7,9223372036854775807,first row,2026-01-05 08:00:01\n"
    "ZHJpZnQ=,false,2026-02-11,654.10,2.718282,0.25,90,4400000000,second row,2026-02-11 21:15:40\n"
)
DAYS = {
    "projection.enabled": "true",
    "projection.dt.type": "date",
    "projection.dt.format": "yyyy-MM-dd",
    "projection.dt.range": "2026-03-01,2026-03-02",
}
LOG = REGEX.having({"input.regex": r'(\S+) (\d+) "([^"]*)"'})
good_log = File("a.log", b'web1 200 "GET /"\n', [["web1", "200", "GET /"]])

CASES = [
    # The three founding problems.
    Case("choice_int_and_double", OPENX, AMOUNTS,
         {"dt=1": amounts, "dt=2": jsonl('{"id":3,"amount":4}', '{"id":4,"amount":3.50}')},
         [Owed("mixed_types", "amount", "dt=2")], athena="any", view=True),
    Case("choice_under_double_breaks_only_etl", OPENX, "id int; amount double",
         {"": jsonl('{"id":1,"amount":4}', '{"id":2,"amount":3.50}')}, [Owed("mixed_types", "amount")]),
    Case("csv_types_that_etl_reinfers", LAZY, EVERY_TYPE, {"": delimited(EVERY_TYPE_CSV, header=True)},
         [Owed("etl_type_change", column) for column in ("bin", "day", "price", "seen")], HEADER),
    Case("csv_value_that_a_cast_loses", LAZY, "id int; day date",
         {"dt=1": delimited("1,2026-01-05\n"), "dt=2": delimited("2,2026-01-06\n3,soon\n")},
         [Owed(DRIFT, "day", "dt=2")], view=True),
    Case("parquet_all_null", PARQUET, ORDERS,
         {"dt=1": orders, "dt=2": parquet(id=i64(3, 4), note=text(None, None))},
         [Owed("all_null_column", "note", "dt=2")]),
    Case("csv_all_empty", LAZY, PEOPLE, {"dt=1": people, "dt=2": delimited("3,,1.5\n4,,2.5\n")},
         [Owed("all_null_column", "name", "dt=2")]),
    Case("json_all_null", OPENX, AMOUNTS, {"dt=1": amounts, "dt=2": jsonl('{"id":3,"amount":null}', '{"id":4}')},
         [Owed(BLANK, "amount", "dt=2")]),

    # Parquet.
    Case("parquet_all_null_without_statistics", PARQUET, ORDERS,
         {"dt=1": orders, "dt=2": parquet({"write_statistics": False}, id=i64(3, 4), note=text(None, None))},
         [Owed("all_null_column", "note", "dt=2")]),
    Case("parquet_empty_column_typed_double", PARQUET, ORDERS,
         {"dt=1": orders, "dt=2": parquet(id=i64(3, 4), note=f64(None, None))},
         [Owed("all_null_column|type_drift", "note", "dt=2")], view=True),
    Case("parquet_null_type", PARQUET, ORDERS, {"dt=1": orders, "dt=2": parquet(id=i64(3, 4), note=pa.nulls(2))},
         [Owed("all_null_column|type_drift", "note", "dt=2")], view=True),
    Case("parquet_nested_leaf_all_null", PARQUET, "id bigint; user struct<name:string,zip:string>",
         {"dt=1": parquet(id=i64(1), user=[{"name": "a", "zip": "1"}]),
          "dt=2": parquet(id=i64(2),
              user=pa.array([{"name": "b"}], pa.struct({"name": pa.string(), "zip": pa.string()})))},
         [Owed("all_null_column", "user.zip", "dt=2")]),
    Case("parquet_int_became_double", PARQUET, "id bigint; qty bigint",
         {"dt=1": parquet(id=i64(1), qty=i64(5)), "dt=2": parquet(id=i64(2, 3), qty=f64(6.5, None))},
         [Owed(DRIFT, "qty", "dt=2")], view=True),
    Case("parquet_number_under_string", PARQUET, ORDERS, {"dt=1": orders, "dt=2": parquet(id=i64(3), note=i64(77))},
         [Owed(DRIFT, "note", "dt=2")], view=True),
    Case("parquet_two_schemas_in_one_partition", PARQUET, "id bigint; qty bigint",
         {"dt=1": parquet(id=i64(1), qty=i64(5)),
          "dt=2": [parquet(id=i64(2), qty=i64(6)).named("a.parquet"),
              parquet(id=i64(3), qty=text("7")).named("b.parquet")]},
         [Owed(DRIFT, "qty", "dt=2")], view=True),
    Case("parquet_double_under_float", PARQUET, "id bigint; x float",
         {"dt=1": parquet(id=i64(1), x=f64(0.123456789012)), "dt=2": parquet(id=i64(2), x=f64(1e300))},
         [Owed(DRIFT, "x", "dt=1 dt=2")], view=True, sync=True),
    Case("parquet_int_overflow", PARQUET, "id int",
         {"dt=1": parquet(id=i32(1)), "dt=2": parquet(id=i64(3_000_000_000))},
         [Owed(DRIFT, "id", "dt=2")], view=True, sync=True),
    Case("parquet_int_under_decimal", PARQUET, "id bigint; price decimal(10,2)",
         {"dt=1": parquet(id=i64(1), price=decimals(10, 2, "1.25")),
          "dt=2": parquet(id=i64(2), price=i32(5))},
         [Owed(DRIFT, "price", "dt=2")], view=True),
    Case("parquet_timestamp_became_text", PARQUET, "id bigint; seen timestamp",
         {"dt=1": parquet(id=i64(1), seen=timestamps("ms", NOON)),
          "dt=2": parquet(id=i64(2), seen=text("2026-03-02T08:00:00Z")).meaning([2, dt.datetime(2026, 3, 2, 8)])},
         [Owed(DRIFT, "seen", "dt=2")], view=True),
    Case("parquet_nested_drift", PARQUET, "id bigint; items array<struct<sku:string,qty:bigint>>",
         {"dt=1": parquet(id=i64(1), items=[[{"sku": "a", "qty": 1}]]),
          "dt=2": parquet(id=i64(2), items=[[{"sku": "b", "qty": 1.5}]])},
         [Owed(DRIFT, "items[].qty", "dt=2")], view=True),
    Case("parquet_column_gone", PARQUET, ORDERS, {"dt=1": orders, "dt=2": parquet(id=i64(3))},
         [Owed("missing_column", "note", "dt=2")]),
    Case("parquet_column_new", PARQUET, ORDERS,
         {"dt=1": orders, "dt=2": parquet(id=i64(3), note=text("c"), coupon=text("X"))},
         [Owed("undeclared_column", "coupon", "dt=2")], sync=True),
    Case("parquet_truncated", PARQUET, ORDERS,
         {"dt=1": orders, "dt=2": File("cut.parquet", more_orders.body[:-40], more_orders.rows)},
         [Owed("unreadable_file|format_mismatch", None, "dt=2")]),
    Case("parquet_with_stray_csv", PARQUET, ORDERS,
         {"dt=1": orders, "dt=2": [more_orders, File("results.csv", b'"id","note"\n"1","a"\n')]},
         [Owed("unreadable_file|format_mismatch", None, "dt=2")]),

    # ORC and Avro.
    Case("orc_all_null", ORC, ORDERS,
         {"dt=1": orc(id=i64(1), note=text("a")), "dt=2": orc(id=i64(2), note=text(None))},
         [Owed("all_null_column", "note", "dt=2")]),
    Case("orc_type_drift", ORC, "id bigint; qty bigint",
         {"dt=1": orc(id=i64(1), qty=i64(5)), "dt=2": orc(id=i64(2), qty=f64(6.5))},
         [Owed(DRIFT, "qty", "dt=2")], view=True),
    Case("orc_columns_swapped", ORC, "first string; last string",
         {"dt=1": orc(first=text("a"), last=text("b")), "dt=2": orc(last=text("d"), first=text("c"))},
         [Owed("column_order", None, "dt=2")], view=True),
    Case("avro_type_drift", AVRO, "id bigint; qty bigint",
         {"dt=1": avro({"id": "long", "qty": "long"}, {"id": 1, "qty": 5}),
          "dt=2": avro({"id": "long", "qty": "string"}, {"id": 2, "qty": "six"}, codec="deflate")},
         [Owed(DRIFT, "qty", "dt=2")], view=True),
    Case("avro_all_null", AVRO, ORDERS,
         {f"dt={n}": avro({"id": "long", "note": ["null", "string"]}, {"id": n, "note": note})
          for n, note in ((1, "a"), (2, None))},
         [Owed("all_null_column", "note", "dt=2")]),

    # Delimited text and logs.
    Case("csv_fraction_truncated", LAZY, AMOUNTS, {"dt=1": delimited("1,4\n"), "dt=2": delimited("2,12.75\n")},
         [Owed(DRIFT, "amount", "dt=2")], view=True),
    Case("csv_int_overflow", LAZY, AMOUNTS, {"dt=1": delimited("1,4\n"), "dt=2": delimited("2,3000000000\n")},
         [Owed(DRIFT, "amount", "dt=2")], view=True, sync=True),
    Case("csv_decimal_too_wide", LAZY, "id int; price decimal(5,2)",
         {"dt=1": delimited("1,123.45\n"), "dt=2": delimited("2,12345.67\n")}, [Owed(DRIFT, "price", "dt=2")],
              view=True),
    Case("csv_iso_timestamp", LAZY, "id int; seen timestamp",
         {"dt=1": delimited("1,2026-03-01 12:30:15\n"), "dt=2": delimited("2,2026-03-02T08:00:00Z\n")},
         [Owed(DRIFT, "seen", "dt=2")], view=True),
    Case("csv_quotes_without_quote_support", LAZY, PEOPLE, {"dt=1": people, "dt=2": delimited('"3","Lee, Cy","1.5"\n')},
         [Owed("format_mismatch", None, "dt=2")], view=True),
    Case("csv_other_delimiter", LAZY, PEOPLE, {"dt=1": people, "dt=2": delimited("3;cy;1.5\n4;di;2.5\n", sep=";")},
         [Owed("format_mismatch", None, "dt=2")], view=True),
    Case("csv_header_read_as_data", LAZY, PEOPLE, {"": delimited("id,name,score\n1,ann,1.5\n2,bo,2.5\n", header=True)},
         [Owed("format_mismatch")], view=True),
    Case("csv_columns_reordered", LAZY, "id int; city string; country string",
         {"dt=1": delimited("id,city,country\n1,Oslo,NO\n", header=True),
          "dt=2": delimited("id,country,city\n2,PE,Lima\n", header=True)},
         [Owed("column_order", None, "dt=2")], HEADER, view=True),
    Case("csv_line_break_in_quotes", OPENCSV, "id string; note string",
         {"dt=1": delimited('1,"fine"\n'), "dt=2": delimited('2,"two\nlines"\n')}, [Owed(FRAMING, None, "dt=2")]),
    Case("opencsv_empty_number", OPENCSV, AMOUNTS,
         {"dt=1": delimited('"1","4"\n'), "dt=2": delimited('"2",""\n"3","5"\n')},
         [Owed(DRIFT, "amount", "dt=2")], athena="query_fails", view=True),
    Case("log_line_outgrew_regex", LOG, "host string; status int; request string",
         {"dt=1": good_log, "dt=2": File("a.log", b'web1 200 "GET /"\nweb2 200 "GET /x" trace=1\n',
                                         [["web1", "200", "GET /"], ["web2", "200", "GET /x"]])},
         [Owed(FRAMING, None, "dt=2")]),

    # JSON.
    Case("json_text_in_number", OPENX, AMOUNTS,
         {"dt=1": amounts, "dt=2": jsonl('{"id":3,"amount":5}', '{"id":4,"amount":"n/a"}')},
         [Owed(DRIFT, "amount", "dt=2")], athena="query_fails", view=True),
    Case("hivejson_fraction", HIVEJSON, AMOUNTS, {"dt=1": amounts, "dt=2": jsonl('{"id":3,"amount":2.5}')},
         [Owed(DRIFT, "amount", "dt=2")], view=True),
    Case("json_object_or_text", OPENX, "id int; user struct<name:string>",
         {"dt=1": jsonl('{"id":1,"user":{"name":"a"}}'),
              "dt=2": jsonl('{"id":2,"user":{"name":"b"}}', '{"id":3,"user":"c"}')},
         [Owed(DRIFT, "user", "dt=2")], athena="query_fails", view=True),
    Case("json_run_together", OPENX, AMOUNTS,
         {"dt=1": amounts, "dt=2": File("f", b'{"id":3,"amount":1}{"id":4,"amount":2}', [[3, 1], [4, 2]])},
         [Owed(FRAMING, None, "dt=2")]),
    Case("json_pretty_printed", OPENX, AMOUNTS,
         {"dt=1": amounts, "dt=2": File("f.json", b'{\n  "id": 3,\n  "amount": 1\n}\n', [[3, 1]])},
         [Owed(FRAMING, None, "dt=2")]),
    Case("json_last_record_cut", OPENX, AMOUNTS,
         {"dt=1": amounts, "dt=2": File("f.json", b'{"id":3,"amount":1}\n{"id":4,"amo', [[3, 1], [4, 2]]).gzipped()},
         [Owed("malformed_record", None, "dt=2")]),
    Case("json_gzip_without_suffix", OPENX, AMOUNTS,
         {"dt=1": amounts, "dt=2": jsonl('{"id":3,"amount":1}').gzipped("")},
         [Owed("format_mismatch", None, "dt=2")], athena="query_fails"),
    Case("json_key_renamed", OPENX, "id int; user_id string",
         {"dt=1": jsonl('{"id":1,"user_id":"a"}'), "dt=2": jsonl('{"id":2,"userId":"b"}').meaning([2, "b"])},
         [Owed(BLANK, "user_id", "dt=2")], athena="any"),

    # The catalog itself.
    Case("partition_declares_other_type", PARQUET, ORDERS,
         {"dt=1": orders, "dt=2": Part([more_orders], "id bigint; note boolean")},
         [Owed("partition_schema_mismatch", "note", "dt=2")], view=True, sync=True),
    Case("partition_struct_field_inserted", OPENX, "id int; u struct<a:int,b:string,c:int>",
         {"dt=1": jsonl('{"id":1,"u":{"a":1,"b":"x","c":2}}'),
          "dt=2": Part([jsonl('{"id":2,"u":{"a":1,"c":3}}', '{"id":3,"u":{"b":"y"}}')],
              "id int; u struct<a:int,c:int>")},
         [Owed("partition_schema_mismatch", None, "dt=2")], sync=True, view=True),
    Case("partition_never_registered", PARQUET, ORDERS,
         {"y=2026/m=01": orders, "y=2026/m=02": Part([more_orders], registered=False)},
         [Owed("unregistered_partition", None, "y=2026/m=02")], sync=True),
    Case("partition_without_objects", PARQUET, ORDERS, {"dt=1": orders, "dt=2": Part([])},
         [Owed("empty_partition", None, "dt=2")]),
    Case("partition_value_not_its_type", PARQUET, ORDERS, {"n=1": orders, "n=tmp": more_orders},
         [Owed("invalid_definition")], keys="n int"),
    Case("projection_range_ended", PARQUET, ORDERS,
         {"dt=2026-03-01": Part([orders], registered=False), "dt=2026-03-09": Part([more_orders], registered=False)},
         [Owed("unregistered_partition", None, "dt=2026-03-09")], DAYS),
    Case("projection_with_drift", OPENX, AMOUNTS,
         {"dt=2026-03-01": Part([amounts], registered=False, folder="d/2026-03-01"),
          "dt=2026-03-02": Part([jsonl('{"id":3,"amount":2.5}')], registered=False, folder="d/2026-03-02")},
         [Owed(DRIFT, "amount", "dt=2026-03-02")], DAYS | {"storage.location.template": "{root}d/${dt}/"},
         athena="any", view=True),
    Case("key_repeated_as_column", PARQUET, ORDERS + "; dt string", {"dt=1": orders}, [Owed("invalid_definition")]),
    Case("type_that_does_not_parse", PARQUET, "id bigint; note struct<>", {"": orders}, [Owed("invalid_definition")]),

    # Healthy: no error and no warning is owed or allowed.
    Case("ok_parquet_every_type", PARQUET,
         "a boolean; b tinyint; c smallint; d int; e float; f decimal(20,4); g date; h binary; "
         "i array<string>; j map<string,bigint>; k struct<x:bigint,y:array<double>>",
         {"": parquet(a=[True], b=i8(1), c=i16(2), d=i32(3), e=f32(1.5),
                      f=decimals(20, 4, "1.2345"), g=[NOON.date()], h=[b"\x00\xff"], i=[["x"]],
                      j=pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64())), k=[{"x": 1, "y": [0.5]}])}),
    Case("ok_parquet_timestamp_units", PARQUET, "seen timestamp",
         {f"dt={unit}": parquet(seen=timestamps(unit, NOON)) for unit in ("ms", "us")}
         | {"dt=int96": parquet({"use_deprecated_int96_timestamps": True}, seen=timestamps("us", NOON))}),
    Case("ok_parquet_order_case_and_dictionary", PARQUET, "id BIGINT; note string",
         {"dt=1": orders, "dt=2": parquet({"compression": "zstd"}, Note=text("c").dictionary_encode(), ID=i64(3))}),
    Case("ok_parquet_narrower_than_declared", PARQUET, "id bigint; x double", {"": parquet(id=i32(1), x=f32(1.5))}),
    Case("ok_values_only_in_last_row_group", PARQUET, ORDERS,
         {"": parquet({"row_group_size": 2}, id=i64(*range(6)), note=text(*[None] * 5, "z"))}),
    Case("ok_values_only_in_second_file", PARQUET, ORDERS,
         {"dt=1": [parquet(id=i64(9), note=text(None)).named("a.parquet"), orders.named("b.parquet")]}),
    Case("ok_markers_and_temporary_files", PARQUET, ORDERS,
         {"dt=1": [orders, File("_SUCCESS", b""), File(".part.crc", b"crc"), File("_temporary/0/x", b"half")]}),
    Case("ok_prefix_of_another_partition", PARQUET, ORDERS, {"dt=1": orders, "dt=10": more_orders}),
    Case("ok_bare_folders", PARQUET, ORDERS,
         {"y=2026/m=01": Part([orders], folder="2026/01"), "y=2026/m=02": Part([more_orders], folder="2026/02")}),
    Case("ok_orc", ORC, ORDERS, {"": orc({"compression": "zstd"}, id=i64(1), note=text("a"))}),
    Case("ok_csv_crlf_bom_and_null_marker", LAZY, PEOPLE,
         {"": delimited("\ufeff1,ann,1.5\r\n2,bo,\\N\r\n3,\\N,2\r\n")}),
    Case("ok_tsv_gzip_members", LAZY.having({"field.delim": "\t"}), PEOPLE,
         {"": File("a.tsv.gz", gzip.compress(b"1\t\t1.5\n") + gzip.compress(b"2\tbo\t2.5\n"),
              [[1, "", 1.5], [2, "bo", 2.5]])}),
    Case("ok_digits_in_a_string_column", LAZY, "zip string; phone string",
         {"": delimited("01234,5550100\n99501,5550199\n")}),
    Case("ok_opencsv_quotes", OPENCSV, "id string; note string", {"": delimited('"1","a, b"\n"2","say ""hi"""\n')}),
    Case("ok_json_mapping_and_case", OPENX.having({"mapping.ts": "@timestamp"}),
         "id int; ts string; tags array<string>",
         {"": jsonl('{"ID":1,"@timestamp":"x","Tags":["a"]}').meaning([1, "x", ["a"]])}),
    Case("ok_projection_with_gaps", PARQUET, ORDERS, {"dt=2026-03-02": Part([orders], registered=False)},
         parameters=DAYS),
    Case("ok_regex", LOG, "host string; status int; request string", {"dt=1": good_log}),
]  # fmt: skip
