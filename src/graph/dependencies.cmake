# No multiplication is fused with an addition, so every instruction set rounds alike. Nodes with different processors
# must build the same index.
target_compile_options(syncyte_graph PRIVATE -ffp-contract=off)
