# The platform's image. Tasks' commands do not run in it, but in your toolchain's: see docs/guides/deploy.md.
FROM python:3.13-slim-trixie AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/venv UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --all-extras --no-install-project
COPY . .
RUN uv sync --frozen --no-dev --all-extras --no-editable

FROM python:3.13-slim-trixie
# tini reaps what git leaves behind, and lets SIGTERM end a process that has no handler for it.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data superagent \
    && install -d -o superagent -g superagent /data /opt/superagent
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
ENV HOME=/data
ENV SUPERAGENT_HOME=/data
ENV PYTHONUNBUFFERED=1
USER 10001:10001
ENTRYPOINT ["tini", "--", "superagent"]
