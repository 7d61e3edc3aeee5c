# One image for Ray's head, its workers and the service. From the repository's root:
#   docker build --file deploy/Dockerfile --tag adaptlam:0.2.0 .
# PyPI's PyTorch brings its CUDA libraries, so a GPU host needs only the driver.
FROM python:3.11-slim-bookworm

# Procgen links glib, an older KubeRay's probes call wget, and the cluster launcher syncs with rsync.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libglib2.0-0 openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY adaptlam /src/adaptlam
COPY tuners /src/tuners
# Ray's autoscaler needs boto3 on AWS.
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[service]' boto3

# `ray up` mounts files that only the host's user can read, and Ubuntu's has this id.
RUN useradd --create-home --uid 1000 ray
USER 1000
# `ray up` reads this from the image to place the token, and otherwise takes /root.
ENV HOME=/home/ray
WORKDIR /home/ray
# Docker would make the token's folder as root.
RUN mkdir .ray
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility RAY_USAGE_STATS_ENABLED=0

EXPOSE 8642
CMD ["adaptlam", "serve", "--host", "0.0.0.0"]
