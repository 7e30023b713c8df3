# From the top of the checkout:  docker build --file containers/Dockerfile --tag syncyte .
# For GPUs, add --build-arg CUDA=13.0, or 12.9 for NVIDIA drivers before 580.
FROM debian:12-slim
ARG CUDA=
COPY CMakeLists.txt CMakePresets.json LICENSE /opt/syncyte/
COPY containers /opt/syncyte/containers
COPY jobs /opt/syncyte/jobs
COPY src /opt/syncyte/src
RUN /opt/syncyte/containers/install.sh ${CUDA:+cuda $CUDA}

WORKDIR /data
ENTRYPOINT ["syncyte-launch"]
CMD ["--help"]
