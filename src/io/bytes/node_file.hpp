#pragma once

#include "io/bytes/files.hpp"
#include "parallel/cluster.hpp"

namespace syncyte {

// Collective over the world. A nameless file for each node, which all its ranks may
// read and write. Nothing, on every rank, if the ranks of some node do not see the same folder.
std::optional<BinaryFile> file_of_node(const std::filesystem::path& folder, const Cluster& cluster);

}  // namespace syncyte
