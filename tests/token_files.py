"""Token files in each maker's format, written here from lists of ids."""

import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def _stream(documents, end, before=False):
    pairs = (([end], ids) if before else (ids, [end]) for ids in documents)
    return np.concatenate([each for pair in pairs for each in pair])


def _rows(stream, length):
    return [stream[at : at + length] for at in range(0, len(stream), length)]


def nanogpt(folder, name, documents, end):
    _stream(documents, end).astype(np.uint16).tofile(folder / f"{name}.bin")


def llm_c(folder, name, documents, end, shards=3):
    """The end token comes first, and a shard ends in the middle of a document."""
    for number, ids in enumerate(np.array_split(_stream(documents, end, before=True), shards), 1):
        header = np.zeros(256, np.int32)
        header[:3] = 20240520, 1, len(ids)
        data = header.tobytes() + ids.astype(np.uint16).tobytes()
        (folder / f"web_{name}_{number:06d}.bin").write_bytes(data)


def olmo(folder, name, documents, end):
    _stream(documents, end).astype(np.uint32).tofile(folder / f"{name}-00-00000.npy")


def numpy_array(folder, name, documents, end):
    for number, ids in enumerate(np.array_split(_stream(documents, end), 2)):
        np.save(folder / f"{name}_{number}.npy", ids.astype(np.int64))


def megatron(folder, name, documents, end):
    """No end token, and two sequences a document."""
    sequences = [half for ids in documents for half in np.array_split(np.array(ids), 2)]
    np.concatenate(sequences).astype(np.int32).tofile(folder / f"{name}.bin")
    lengths = np.array([len(each) for each in sequences])
    arrays = (
        lengths.astype("<i4"),
        4 * (lengths.cumsum() - lengths),
        np.arange(0, len(lengths) + 1, 2),
    )
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 4, len(lengths), len(documents) + 1)
    (folder / f"{name}.idx").write_bytes(header + b"".join(each.tobytes() for each in arrays))


def datatrove(folder, name, documents, end):
    (stream := _stream(documents, end)).astype(np.uint16).tofile(folder / f"{name}.ds")
    np.cumsum([len(ids) + 1 for ids in documents]).tofile(folder / f"{name}.ds.index")
    (folder / f"{name}.ds.metadata").write_text(f"own|2\n{len(stream)}\nmany")


def packed_parquet(folder, name, documents, end):
    rows = _rows(_stream(documents, end), 128)
    for number, own in enumerate((rows[: len(rows) // 2], rows[len(rows) // 2 :])):
        table = pa.table({"input_ids": pa.array(own, pa.list_(pa.int32()))})
        pq.write_table(table, folder / f"{name}-{number:05d}-of-00002.parquet", row_group_size=1000)


def arrow_rows(folder, name, documents, end):
    table = pa.table({"input_ids": [np.asarray(ids, np.int32) for ids in documents]})
    with pa.ipc.new_stream(folder / f"{name}.arrow", table.schema) as writer:
        writer.write_table(table, 1000)


def padded_jsonl(folder, name, documents, end):
    longest = min(max(map(len, documents)), 2000) + 1
    rows = ([*map(int, ids), end] + [end] * (longest - len(ids) - 1) for ids in documents)
    with (folder / f"{name}.jsonl").open("w") as file:
        file.writelines(json.dumps({"input_ids": ids}) + "\n" for ids in rows)


WRITERS = [
    nanogpt,
    llm_c,
    olmo,
    numpy_array,
    megatron,
    datatrove,
    packed_parquet,
    arrow_rows,
    padded_jsonl,
]
