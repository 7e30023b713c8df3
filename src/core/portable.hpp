#pragma once

// Marks a function that is written once, and compiled for both the host and the GPU.
#ifdef __CUDACC__
#define SYNCYTE_PORTABLE __host__ __device__
#else
#define SYNCYTE_PORTABLE
#endif
