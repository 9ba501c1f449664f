"""A read-only Glue and S3 on loopback, fast enough to benchmark against, with latency and faults.

It serves one generated database, `bench`, from a bucket of the same name. Many keys share a few
bodies, so a large lake costs little memory. GET /lab/requests returns the counts and resets them.
"""

import asyncio
import bisect
import collections
import contextlib
import json
import multiprocessing
import random
import socket
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

import uvloop

NAME = "bench"
MODIFIED = "2026-06-01T00:00:00.000Z", "Mon, 01 Jun 2026 00:00:00 GMT"


@dataclass
class Joined:
    """A body made of parts, which may repeat, so that gigabytes cost little memory."""

    parts: list[bytes | memoryview]

    def __len__(self) -> int:
        return sum(map(len, self.parts))


def cut(body: bytes | Joined, start: int, end: int) -> Joined:
    """A range of a body, with no copy."""
    parts = []
    for part in body.parts if isinstance(body, Joined) else [body]:
        if start < len(part) and end > 0:
            parts.append(memoryview(part)[max(start, 0) : end])
        start, end = start - len(part), end - len(part)
    return Joined(parts)


@dataclass
class Lake:
    tables: dict[str, dict] = field(default_factory=dict)
    partitions: dict[str, list[str]] = field(default_factory=dict)  # table -> values of its key `dt`
    objects: dict[str, bytes | Joined] = field(default_factory=dict)


def etag(key: str) -> str:
    return f'"{zlib.crc32(key.encode()):08x}{zlib.adler32(key.encode()):024x}"'


class Service:
    def __init__(self, lake: Lake, latency: float, fault_rate: float) -> None:
        self.lake, self.latency, self.fault_rate = lake, latency, fault_rate
        self.keys = sorted(lake.objects)
        self.served: collections.Counter[str] = collections.Counter()
        self.random = random.Random(1)

    def glue(self, operation: str, request: dict) -> tuple[int, str]:
        start = int(request.get("NextToken") or 0)

        def page(name: str, items: list, limit: int, render=json.dumps) -> tuple[int, str]:
            end = start + min(request.get("MaxResults", limit), limit)
            token = f',"NextToken":"{end}"' if end < len(items) else ""
            return 200, f'{{"{name}":[{",".join(map(render, items[start:end]))}]{token}}}'

        if operation == "GetDatabases":
            return page("DatabaseList", [{"Name": NAME}], 100)
        database = request.get("Name" if operation == "GetDatabase" else "DatabaseName")
        if database != NAME or operation == "GetTable" and request["Name"] not in self.lake.tables:
            return 400, json.dumps({"__type": "EntityNotFoundException", "Message": "not found"})
        if operation == "GetDatabase":
            return 200, json.dumps({"Database": {"Name": NAME}})
        if operation == "GetTables":
            return page("TableList", list(self.lake.tables.values()), 100)
        if operation == "GetTable":
            return 200, json.dumps({"Table": self.lake.tables[request["Name"]]})
        if operation not in ("GetPartitions", "BatchGetPartition") or request.get("Expression"):
            return 400, json.dumps({"__type": "InvalidInputException", "Message": f"{operation} is not simulated"})
        table = self.lake.tables[request["TableName"]]
        storage = table["StorageDescriptor"] | {"Location": table["StorageDescriptor"]["Location"] + "dt=@@/"}
        if request.get("ExcludeColumnSchema"):
            del storage["Columns"]
        template = json.dumps({"Values": ["@@"], "TableName": table["Name"], "StorageDescriptor": storage})
        segment = request.get("Segment", {"TotalSegments": 1})
        values = self.lake.partitions[table["Name"]][segment.get("SegmentNumber", 0) :: segment["TotalSegments"]]
        if operation == "BatchGetPartition":
            values = sorted({key["Values"][0] for key in request["PartitionsToGet"]}.intersection(values))
        return page("Partitions", values, 1000, lambda value: template.replace("@@", value))

    def modified(self, key: str) -> str:
        return MODIFIED[0]

    def listing(self, query: dict) -> str:
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        after = bisect.bisect_right(self.keys, query.get("start-after", ""))
        at = int(query.get("continuation-token") or max(after, bisect.bisect_left(self.keys, prefix)))
        end, entries = bisect.bisect_left(self.keys, prefix + "\U0010ffff"), []
        while at < end and len(entries) < min(int(query.get("max-keys", 1000)), 1000):
            key = self.keys[at]
            if delimiter and (slash := key.find(delimiter, len(prefix))) >= 0:
                entries.append(f"<CommonPrefixes><Prefix>{key[: slash + 1]}</Prefix></CommonPrefixes>")
                at = bisect.bisect_left(self.keys, key[: slash + 1] + "\U0010ffff")
                continue
            entries.append(
                f"<Contents><Key>{key}</Key><LastModified>{self.modified(key)}</LastModified><ETag>{etag(key)}</ETag>"
                f"<Size>{len(self.lake.objects[key])}</Size><StorageClass>STANDARD</StorageClass></Contents>"
            )
            at += 1
        more = (
            f"true</IsTruncated><NextContinuationToken>{at}</NextContinuationToken>"
            if at < end
            else "false</IsTruncated>"
        )
        return (
            f'<?xml version="1.0" encoding="UTF-8"?><ListBucketResult><Name>{NAME}</Name><Prefix>{prefix}</Prefix>'
            f"<KeyCount>{len(entries)}</KeyCount><IsTruncated>{more}{''.join(entries)}</ListBucketResult>"
        )

    def object(self, key: str, byte_range: str | None) -> tuple[int, str, bytes | Joined]:
        if key not in self.lake.objects:
            return 404, "", b"<Error><Code>NoSuchKey</Code></Error>"
        body = self.lake.objects[key]
        headers = f"ETag: {etag(key)}\r\nLast-Modified: {MODIFIED[1]}\r\nAccept-Ranges: bytes\r\n"
        if not byte_range:
            return 200, headers, body
        first, last = byte_range.removeprefix("bytes=").split("-")
        start = int(first) if first else max(0, len(body) - int(last))
        end = min(int(last) + 1, len(body)) if first and last else len(body)
        if start >= len(body):
            return 416, "", b"<Error><Code>InvalidRange</Code></Error>"
        return 206, headers + f"Content-Range: bytes {start}-{end - 1}/{len(body)}\r\n", cut(body, start, end)

    def answer(self, method: str, target: str, headers: dict, body: bytes, throttled: bool):
        path, _, query = target.partition("?")
        operation = headers.get("x-amz-target", "").partition(".")[2]
        key = unquote(path)[len(NAME) + 2 :]
        kind = "glue" if operation else "LIST" if method == "GET" and not key else method
        self.served[kind] += 1
        if operation:
            throttle = 400, '{"__type":"ThrottlingException","Message":"Rate exceeded"}'
            status, text = throttle if throttled else self.glue(operation, json.loads(body))
            return status, "Content-Type: application/x-amz-json-1.1\r\n", text.encode()
        if throttled:
            return 503, "", b"<Error><Code>SlowDown</Code></Error>"
        if kind == "LIST":
            return 200, "", self.listing(dict(parse_qsl(query))).encode()
        if method not in ("GET", "HEAD"):
            return 403, "", b"<Error><Code>AccessDenied</Code></Error>"
        return self.object(key, headers.get("range")) if key else (200, "x-amz-bucket-region: us-east-1\r\n", b"")


class Connection(asyncio.Protocol):
    def __init__(self, service: Service) -> None:
        self.service, self.buffer = service, b""
        self.unsent: collections.deque[bytes | memoryview] = collections.deque()
        self.is_paused = self.is_cut = False

    def connection_made(self, transport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        head, found, rest = self.buffer.partition(b"\r\n\r\n")
        if not found:
            return
        first, *lines = head.decode().split("\r\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        size = int(headers.get("content-length", 0))
        if len(rest) >= size:
            self.buffer = rest[size:]
            method, target, _ = first.split(" ")
            asyncio.get_running_loop().call_later(
                self.service.latency, self.reply, method, target, headers, rest[:size]
            )

    def reply(self, method: str, target: str, headers: dict, request: bytes) -> None:
        service, fault = self.service, None
        if self.transport.is_closing():
            return
        if target == "/lab/requests":
            status, extra, body = 200, "", json.dumps(service.served).encode()
            service.served.clear()
        else:
            if service.random.random() < service.fault_rate:
                fault = service.random.choices(["throttle", "cut", "stall"], [70, 29, 1])[0]
            status, extra, body = service.answer(method, target, headers, request, fault == "throttle")
        head = f"HTTP/1.1 {status} -\r\n{extra}Content-Length: {len(body)}\r\n\r\n".encode()
        sent = cut(body, 0, 0 if method == "HEAD" else len(body) // 2 if fault in ("cut", "stall") else len(body))
        service.served["bytes"] += len(sent) if method == "GET" and target != "/lab/requests" else 0
        self.transport.writelines([head, *sent.parts[:1]])
        self.unsent, self.is_cut = collections.deque(sent.parts[1:]), fault == "cut"
        self.send_more()

    def send_more(self) -> None:
        """A part at a time, since one write cannot take gigabytes."""
        while self.unsent and not self.is_paused and not self.transport.is_closing():
            self.transport.write(self.unsent.popleft())
        if self.is_cut and not self.unsent:
            self.transport.close()

    def pause_writing(self) -> None:
        self.is_paused = True

    def resume_writing(self) -> None:
        self.is_paused = False
        self.send_more()


@contextlib.contextmanager
def serving(service: Service, start_method: str = "fork") -> Iterator[str]:
    """Serves from a process of its own, and gives the endpoint."""
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        server = multiprocessing.get_context(start_method).Process(target=serve, args=(service, listener), daemon=True)
        server.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.kill()
            server.join()


def serve(service: Service, listener: socket.socket) -> None:
    async def forever() -> None:
        loop = asyncio.get_running_loop()
        await (await loop.create_server(lambda: Connection(service), sock=listener, backlog=4096)).serve_forever()

    uvloop.run(forever())
