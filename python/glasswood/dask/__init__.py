"""Fits and scores on a Dask cluster. It needs the `dask` extra.

The model is that of one machine to the bit, whatever the workers and the partitions.
"""

try:
    from ._ebm import fit_ebm
    from ._scoring import explain, predict
    from ._trees import train
except ModuleNotFoundError as error:
    if error.name not in ("dask", "distributed"):
        raise
    raise ImportError(
        "glasswood.dask needs Dask: run `pip install 'dask[complete]'`, or install glasswood[dask]"
    ) from error

__all__ = ["explain", "fit_ebm", "predict", "train"]
