#pragma once

// Both need a GPU to have been bound.
namespace syncyte::test::on_gpu {

void check_all_kernels();
void time_all_kernels();

}  // namespace syncyte::test::on_gpu
