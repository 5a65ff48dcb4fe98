"""The floor: unzip a log if need be, and parse every line. Prints how many events it numbers."""

import io
import json
import sys

import orjson


def count_events(path: str) -> int:
    with open(path, "rb", buffering=1 << 17) as file:  # noqa: PTH123  pathlib would raise the floor.
        for line in file if path.endswith(".jsonl") else unzipped(file):
            try:
                row = orjson.loads(line)
            except orjson.JSONDecodeError:
                row = json.loads(line)  # A lone surrogate.
    return int(row.get("seq", -1)) + 1


def unzipped(file: io.BufferedReader) -> io.BufferedReader:
    import zstandard

    stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
    return io.BufferedReader(stream, 1 << 17)


if __name__ == "__main__":
    print(count_events(sys.argv[1]))
