#pragma once

#include <array>

#include "store/packed_file.hpp"

// The bytes of a packed file's header and description, which its reader and its writer share.
namespace syncyte::packed {

inline constexpr std::array<std::uint8_t, 16> magic{'S', 'Y', 'N', 'C', 'Y',  'T',  'E',  ' ',
                                                    'P', 'A', 'C', 'K', '\r', '\n', 0x1A, '\n'};
inline constexpr Index format_version = 1;
// The header is the user block of the HDF5 file that holds the annotations.
inline constexpr Index header_bytes = 512;

struct Section {
  Range bytes;
  Index checksum = 0;
};

struct Header {
  Index version = format_version;
  Section annotations;
  Section description;
  Section tables;  // the file's last
  // The first files have zeros here.
  std::uint64_t counts_digest = 0;
  std::array<char, 16> data_identity{};
};

Bytes encode(const Header& header);
// Nothing if the checksum is wrong. Every version has its number and the checksum in the same places.
std::optional<Header> decode_header(ByteView bytes);

Bytes encode(const PackedDescription& description);
// Throws MalformedBytes.
PackedDescription decode_description(ByteView bytes);

}  // namespace syncyte::packed
