#pragma once

#include "io/bytes/byte_source.hpp"
#include "io/containers/zarr/zarr_store.hpp"

// Inputs at s3://, https:// and http:// addresses.
namespace syncyte {

class Downloads;

// One of the two is set.
struct RemoteInput {
  std::shared_ptr<ByteSource> file;
  std::shared_ptr<ZarrStore> store;
};

// Refuses an address where there is neither.
RemoteInput open_remote(const std::string& address, const std::shared_ptr<Downloads>& downloads);

// The datasets of an annbatch collection, in order; none if it is not one.
std::vector<std::string> remote_datasets(const std::string& address);

}  // namespace syncyte
