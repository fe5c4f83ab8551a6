# The image of every node, for aws.yaml and kuberay.yaml. From the root of a checkout:
#   docker build -f sweeps/clusters/Dockerfile -t IMAGE .
# torch's wheels carry CUDA, so the host needs only the NVIDIA driver and container toolkit.
FROM python:3.11-slim-bookworm

# FFCV compiles against the first four, and torch.compile needs g++ as well. `ray up` needs rsync,
# ssh and ps inside the container, and KubeRay's health probes need wget.
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      pkg-config g++ libopencv-dev libturbojpeg0-dev \
      ca-certificates openssh-client procps rsync wget \
 && rm -rf /var/lib/apt/lists/*

ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    RAY_USAGE_STATS_ENABLED=0

COPY pyproject.toml README.md /opt/tradeoff/
COPY data_prep /opt/tradeoff/data_prep
COPY sweeps /opt/tradeoff/sweeps
COPY tradeoff /opt/tradeoff/tradeoff

# The version must equal `rayVersion` in kuberay.yaml. The autoscaler reaches AWS through boto3.
RUN pip install --no-cache-dir /opt/tradeoff "ray[tune,default]==2.61.0" boto3
