FROM python:3.11-slim AS base

FROM base AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY shared shared
COPY scheduler scheduler
COPY workers workers
COPY console console
# By path, since tracepin is not published. pip also compiles the bytecode, which a read-only root could not cache.
RUN python -m venv /app && /app/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM base
# Celery takes a user that has no name for root.
RUN groupadd --gid 10001 tracepin \
    && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /data --create-home tracepin
COPY --from=build /app /app
ENV PATH=/app/bin:$PATH PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
WORKDIR /data
# Kubernetes can check runAsNonRoot only against a number.
USER 10001:10001
ENTRYPOINT ["tracepin"]
CMD ["--help"]
