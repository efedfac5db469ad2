"""The ridge-aware Gibbs sampler: compiled sweeps, and the table of the models that have one."""
