# For rattler-build; build.sh beside it gives the version. syncyte-core is all that is compiled, and needs no Python.
context:
  version: ${{ env.get("SYNCYTE_VERSION") }}

recipe:
  name: syncyte
  version: ${{ version }}

source:
  path: ../..

outputs:
  - package:
      name: syncyte-core
    build:
      script:
        - cmake -S . -B build-conda -G Ninja ${CMAKE_ARGS} -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=16
          -DMPIEXEC_EXECUTABLE="$PREFIX/bin/mpirun"
        - cmake --build build-conda --parallel "$CPU_COUNT"
        - cmake --install build-conda --strip
    requirements:
      build:
        - ${{ compiler("c") }}
        - ${{ compiler("cxx") }}
        - ${{ stdlib("c") }}
        - cmake >=3.25
        - ninja
      host:
        - libtorch 2.10.* cpu_mkl*
        - openmpi 5.0.*
        - hdf5 1.14.* mpi_openmpi*
        - aws-c-auth 0.10.*
        - aws-c-common
        - aws-c-http
        - aws-c-io
        - aws-c-sdkutils
        - blosc 1.*
        - bzip2
        - c-blosc2
        - charls
        - fmt 12.1.*
        - libboost-devel
        - libcrc32c
        - libhwloc
        - libcurl
        - libdeflate
        - libhwy 1.4.*
        - libiconv
        - liblzf
        - libzip
        - lz4-c
        - nlohmann_json
        - zfp
        - zlib
        - zstd
      run:
        # A solver would otherwise take gigabytes of CUDA, which this build cannot use.
        - libtorch 2.10.* cpu_*
        # These do not ask for themselves.
        - ${{ pin_compatible("liblzf", upper_bound="x") }}
        - ${{ pin_compatible("libhwy", upper_bound="x.x") }}
    tests:
      - script:
          - syncyte --version | grep "Engines. cpu, torch"
          - syncyte simulate --cells 500 --genes 100 --out cells.h5ad
          - syncyte-mpirun -np 2 syncyte train cells.h5ad --batch-key batch --max-epochs 1 --out run
          - test -f "$PREFIX/lib/cmake/syncyte/syncyte-config.cmake"
    about:
      summary: The syncyte program and its C++ library, for CPUs
      license: BSD-3-Clause
      license_file: LICENSE

  - package:
      name: syncyte
    build:
      noarch: python
      script: python -m pip install . --no-deps --no-build-isolation --config-settings wheel.cmake=false
    requirements:
      host:
        - python >=3.10
        - pip
        - scikit-build-core >=0.11
      run:
        - ${{ pin_subpackage("syncyte-core", exact=True) }}
        - python >=3.10
        - anndata >=0.11
        - h5py >=3.8
        - numpy >=1.24
        - pandas >=2.0
        - scipy >=1.10
        - tqdm >=4.64
    tests:
      - python:
          imports: [syncyte]
    about:
      summary: scVI for single-cell atlases of tens of millions of cells
      license: BSD-3-Clause
      license_file: LICENSE
