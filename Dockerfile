FROM python:3.14-slim

COPY requirements-cluster.txt /src/
RUN pip install --no-cache-dir -r /src/requirements-cluster.txt
COPY pyproject.toml README.md /src/
COPY app /src/app
COPY migrations /src/migrations
RUN pip install --no-cache-dir --no-deps /src

RUN useradd --uid 1000 --create-home shapeseek && install -d -o shapeseek -m 700 /data
USER shapeseek
# Compiled kernels and downloaded models are kept on the volume, so only the first start waits.
ENV SHAPESEEK_DATA=/data SHAPESEEK_HOST=0.0.0.0 NUMBA_CACHE_DIR=/data/compiled HF_HOME=/data/models
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=180s CMD ["python", "-c", "import os, urllib.request as web; web.urlopen(f\"http://127.0.0.1:{os.environ.get('SHAPESEEK_PORT', 8000)}/healthz\", timeout=5)"]
CMD ["shapeseek", "serve"]
