FROM python:3.11-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++
# hnswlib is compiled here, and must run on processors other than this one.
ENV HNSWLIB_NO_NATIVE=1 UV_TORCH_BACKEND=cpu
WORKDIR /src
COPY . .
RUN pip install --constraint constraints.txt uv \
    && uv venv /opt/turfwatch \
    && uv pip install --python /opt/turfwatch --compile-bytecode -c constraints.txt .

FROM python:3.11-slim
COPY --from=build /opt/turfwatch /opt/turfwatch
RUN useradd --create-home --uid 1000 turfwatch \
    && install -d -o turfwatch /data /home/turfwatch/.cache
USER turfwatch
WORKDIR /data
ENV PATH=/opt/turfwatch/bin:$PATH
ENTRYPOINT ["turfwatch"]
