#pragma once

#include <list>
#include <map>

#include "io/remote/download_log.hpp"
#include "io/remote/request_pool.hpp"
#include "io/remote/server.hpp"

namespace syncyte {

// The objects at addresses that a rank reads. Each is fetched in blocks, many at a time, and each block once
// on a node while the log has room. Any thread may call it.
class Downloads {
 public:
  struct Object;
  // A whole file is read in small pieces at first. A store's objects are mostly wanted from end to end.
  enum class Kind : std::uint8_t { file, part_of_store };

  // Without a log, only the latest blocks are kept.
  explicit Downloads(std::unique_ptr<DownloadLog> log = nullptr);
  ~Downloads();
  Downloads(const Downloads&) = delete;
  Downloads& operator=(const Downloads&) = delete;

  // It makes no request.
  Object& object(const std::string& address, Kind kind);
  // As it was at the first request.
  const RemoteState& state(Object& object);
  // The bytes must lie within it.
  void read(Object& object, Index offset, std::span<std::uint8_t> out);

  // Starts to fetch its first block, and then the bytes that `locate` gives, which may itself read. What goes
  // wrong is kept for the read that needs those bytes.
  void will_read(Object& object, std::function<std::vector<Range>(Index size)> locate = nullptr);

  // Asks the servers again, and refuses if an object that was read has changed.
  void require_unchanged();

 private:
  struct Block;
  struct Contents {
    Range logged;                       // where it is in the log,
    std::shared_ptr<const Bytes> held;  // or else its bytes
  };

  Contents contents(Object& object, Index number);
  void fetch(Object& object, Index number, Block& block);
  void queue(Object& object, Range bytes);
  void hold(Block& block, bool is_read);
  std::uint64_t digest_of_spots(const Object& object, Index size) const;

  std::unique_ptr<DownloadLog> log_;
  std::mutex mutex_;
  std::condition_variable has_arrived_;
  std::map<std::string, std::unique_ptr<Object>> objects_;
  std::list<Block*> held_;  // the latest first
  RequestPool pool_;        // last, so that its threads end first
};

}  // namespace syncyte
