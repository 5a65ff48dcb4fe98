"""The floor: unzip a log and parse every line. Prints how many events it holds."""

import io
import json
import sys

import orjson
import zstandard


def count_events(path):
    with open(path, "rb") as file:  # noqa: PTH123  Importing pathlib would raise the floor.
        stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        for line in io.BufferedReader(stream, 1 << 17):
            try:
                row = orjson.loads(line)
            except orjson.JSONDecodeError:
                row = json.loads(line)  # A lone surrogate.
    return row["seq"] + 1


if __name__ == "__main__":
    print(count_events(sys.argv[1]))
