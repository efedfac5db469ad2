"""Simulation studies: calibration, parameter recovery, and design questions.

Every study takes these keywords.

replicates : int
    How many data sets are simulated and fitted.
seed : int
    The results depend on it alone, not on the executor or on interruptions.
executor : concurrent.futures.Executor, optional
    Where replicates run; by default in local processes. For Dask, pass ``client.get_executor()``.
directory : path or None
    Finished replicates are kept here, so that an interrupted study resumes. None keeps nothing.
cores : int, optional
    How many local processes run at once; by default one for each core.
progressbar : bool
    Whether to show one.

Further keywords are those of `Model.fit`, such as ``sampler``, ``draws`` and ``chains``.
"""

from kstbayes.studies.calibration import Calibration, calibrate
from kstbayes.studies.design import Design, constraint_gain, sample_size
from kstbayes.studies.recovery import Recovery, recover

__all__ = ["Calibration", "Design", "Recovery", "calibrate", "constraint_gain", "recover", "sample_size"]
