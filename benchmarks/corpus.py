"""Finding a trace in the corpus, which holds each as a folder or as NAME.tar.xz."""

import tarfile


def find_trace(corpus, name, scratch):
    if (corpus / name).is_dir():
        return corpus.resolve() / name
    with tarfile.open(corpus / f"{name}.tar.xz") as archive:
        archive.extractall(scratch, filter="data")
    return scratch / name


def trace_file(folder):
    return next(folder.glob("*.ndjson"))
