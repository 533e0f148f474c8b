# One image for the API, the job workers, the Dask scheduler and the Dask workers.
FROM python:3.11-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python -m venv /opt/hopline
WORKDIR /src
COPY constraints.txt .
# The CPU build of torch. For CUDA, build with --build-arg TORCH_INDEX=https://pypi.org/simple.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN /opt/hopline/bin/pip install --no-deps --constraint constraints.txt --index-url "$TORCH_INDEX" torch
COPY . .
RUN /opt/hopline/bin/pip install --constraint constraints.txt .

FROM python:3.11-slim
# LightGBM's wheel needs the system's OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home hopline && install -d -o hopline /data /store
COPY --from=build /opt/hopline /opt/hopline
ENV PATH=/opt/hopline/bin:$PATH \
    NUMBA_CACHE_DIR=/home/hopline/.cache/numba \
    HOPLINE_STORE=/store \
    HOPLINE_DATA_ROOT=/data
USER 10001
WORKDIR /home/hopline
EXPOSE 8000
# This refuses to start without HOPLINE_TOKEN or HOPLINE_READ_TOKEN.
CMD ["hopline", "serve", "--host", "0.0.0.0"]
