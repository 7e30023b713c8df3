#pragma once

#include <algorithm>

#include "core/bytes.hpp"

// How coded rows and other per-cell data travel between ranks and through files: as a run of records, each a
// varint key, a varint length and that many bytes.
namespace syncyte {

struct Record {
  Index key = 0;
  ByteView payload;
};

inline void append_sized(Bytes& out, ByteView payload) {
  append_varint(out, std::ssize(payload));
  append(out, payload);
}

inline ByteView take_sized(ByteReader& in) {
  return in.take(in.varint());
}

inline void append_record(Bytes& out, const Record& record) {
  append_varint(out, record.key);
  append_sized(out, record.payload);
}

template <class Visit>
void for_each_record(ByteView records, const Visit& visit) {
  for (ByteReader in(records); !in.done();) {
    const Index key = in.varint();
    visit(Record{key, take_sized(in)});
  }
}

std::vector<Record> sorted_records(ByteView records);

}  // namespace syncyte
