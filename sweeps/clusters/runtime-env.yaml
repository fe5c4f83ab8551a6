# For `ray job submit --runtime-env`. It installs nothing: the nodes' image has the libraries, and
# `--working-dir .` brings the code. Put no credentials here, since Ray shows this file to anyone
# who can list jobs.
env_vars:
  # `ray job stop` would otherwise kill the driver after 3 s, before the trainings have saved.
  RAY_JOB_STOP_SIGNAL: SIGINT
  RAY_JOB_STOP_WAIT_TIME_S: "180"
  # Your shell's variables do not reach a job. Set any of these here:
  # TRADEOFF_CACHE_GB: "20"
  # TRADEOFF_NODE_TYPES: "[{cpu: 4, gpu: 1, max: 16}]"
  # AWS_ENDPOINT_URL: https://s3.example.com
excludes: # Ray uploads at most 100 MiB, and data reaches the nodes through the store.
  - /.venv/
  - /tradeoff-store/
  - /docs/
  - /tests/
  - /report/
  - "*.tar"
  - "*.tar.*"
  - "*.tgz"
  - "*.gz"
  - "*.zip"
  - "*.npz"
  - "*.npy"
  - "*.mat"
  - "*.parquet"
  - "*.beton"
  # These are checkpoints, not archives. For large ones, see `tradeoff audit` in docs/cluster.md.
  - "!*.pth.tar"
  - "!*.pt.tar"
  - "!*.ckpt.tar"
