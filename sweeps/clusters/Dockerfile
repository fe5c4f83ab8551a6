# The image of every node, for aws.yaml and kuberay.yaml. From the root of a checkout:
#   docker build --platform linux/amd64 -f sweeps/clusters/Dockerfile -t IMAGE .
# This torch carries CUDA 13.0, so a host needs NVIDIA's driver 580 or later and its container toolkit.
FROM python:3.11-slim-bookworm

# FFCV compiles against the first four, and torch.compile needs g++ as well. `ray up` needs rsync,
# ssh and ps inside the container, and KubeRay's health probes need wget.
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      pkg-config g++ libopencv-imgproc-dev libturbojpeg0-dev \
      ca-certificates openssh-client procps rsync wget \
 && rm -rf /var/lib/apt/lists/*

# GKE mounts the driver under /usr/local/nvidia, and does not tell the linker.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib \
    RAY_USAGE_STATS_ENABLED=0

COPY pyproject.toml README.md /opt/tradeoff/
COPY install /opt/tradeoff/install
COPY data_prep /opt/tradeoff/data_prep
COPY sweeps /opt/tradeoff/sweeps
COPY tradeoff /opt/tradeoff/tradeoff

# Ray's version must equal `rayVersion` in kuberay.yaml. The autoscaler reaches AWS through boto3.
RUN PKG_CONFIG_PATH=/opt/tradeoff/install \
    pip install --no-cache-dir "/opt/tradeoff[timm]" "ray[tune,default]==2.61.0" boto3 \
      torch==2.14.1 torchvision==0.29.1 \
 && /opt/tradeoff/install/headless-opencv python
