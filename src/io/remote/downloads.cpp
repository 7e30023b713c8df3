#include "io/remote/downloads.hpp"

#include <future>

#include "io/bytes/digest.hpp"
#include "io/bytes/input_watch.hpp"

namespace syncyte {
namespace {

// A request costs about as much time as a megabyte or two.
constexpr Index first_bytes_of_file = 128 << 10;
constexpr Index first_bytes_of_part = 1 << 20;
constexpr Index most_block_bytes = 2 << 20;
// In memory, of the blocks that the log has no room for: those that were read, and those fetched ahead.
constexpr Index most_held_read = 16 << 20;
constexpr Index most_held_ahead = 128 << 20;
constexpr Index least_held_bytes = 64 << 10;

// It follows a block's bytes in the log, and its own length follows it.
void append_state(Bytes& out, const RemoteState& state) {
  const Index start = std::ssize(out);
  append_value(out, state.presence);
  append_value(out, state.size);
  append_value(out, state.has_tag);
  for (const std::string* text : {&state.version, &state.refusal}) {
    append_varint(out, std::ssize(*text));
    append(out, bytes_of(std::span(*text)));
  }
  append_value(out, std::ssize(out) - start);
}

// Takes it off the end of `place`.
RemoteState take_state(const BinaryFile& log, Range& place) {
  Index length = 0;
  place.end -= Index{sizeof(length)};
  log.read(place.end, writable_bytes_of(std::span(&length, 1)));
  place.end -= length;
  Bytes bytes(length);
  log.read(place.end, bytes);
  ByteReader in(bytes);
  RemoteState state{in.value<RemoteState::Presence>(), in.value<Index>(), in.value<bool>()};
  for (std::string* text : {&state.version, &state.refusal})
    std::ranges::copy(in.take(in.varint()), std::back_inserter(*text));
  return state;
}

}  // namespace

struct Downloads::Block {
  enum class Stage : std::uint8_t { unwanted, queued, coming, here };

  Stage stage = Stage::unwanted;
  bool is_read = false;
  Contents contents;
  std::exception_ptr failure;
};

struct Downloads::Object {
  std::string key;
  RemoteAddress address;
  Kind kind;
  std::optional<RemoteState> state;  // the first block brings it, and no other is fetched before
  std::uint64_t spots = 0;
  std::map<Index, Block> blocks;

  Index first_bytes() const { return kind == Kind::file ? first_bytes_of_file : first_bytes_of_part; }
  Index block_bytes() const { return std::clamp(state.value().size / 256, first_bytes(), most_block_bytes); }
  Index block_at(Index offset) const {
    return offset < first_bytes() ? 0 : 1 + (offset - first_bytes()) / block_bytes();
  }
  Range bytes_of_block(Index number) const {
    return number == 0 ? Range{0, first_bytes()}
                       : Range{first_bytes(), state.value().size}.piece(number - 1, block_bytes());
  }
  // Without an ETag there is at most a date, in whole seconds, so spots all over a file are compared too.
  bool needs_spots(const RemoteState& known) const {
    return kind == Kind::file && known.size > 0 && !known.has_tag;
  }
};

Downloads::Downloads(std::unique_ptr<DownloadLog> log) : log_(std::move(log)) {}

Downloads::~Downloads() = default;

Downloads::Object& Downloads::object(const std::string& address, Kind kind) {
  const std::string key = (kind == Kind::file ? "file " : "part ") + address;
  const std::scoped_lock lock(mutex_);
  if (!objects_.contains(key))
    objects_.emplace(key, std::make_unique<Object>(Object{key, RemoteAddress(address), kind}));
  return *objects_.at(key);
}

std::uint64_t Downloads::digest_of_spots(const Object& object, Index size) const {
  constexpr Index n_spots = 16;
  constexpr Index spot_bytes = 4096;
  Digest digest;
  for (Index i = 0; i < n_spots; ++i) {
    const Range spot = Range{0, size}.part(i, n_spots).piece(0, spot_bytes);
    if (spot.empty()) continue;
    const Bytes bytes = download(object.address, spot, pool_.stop()).bytes;
    digest.add(std::span(bytes));
  }
  return digest.value();
}

void Downloads::fetch(Object& object, Index number, Block& block) {
  Download got;
  Index n_bytes = 0;
  const auto ask_server = [&] {
    got = download(object.address, object.bytes_of_block(number), pool_.stop());
    n_bytes = std::ssize(got.bytes);
    append_state(got.bytes, got.state);
    return ByteView(got.bytes);
  };
  std::optional<Range> place;
  if (log_) {
    place = log_->find_or_add(fmt::format("{} {}", number, object.key), ask_server);
  } else {
    ask_server();
  }
  if (place) got.state = take_state(log_->file(), *place);
  got.bytes.resize(n_bytes);
  const std::uint64_t spots =
      !object.state && object.needs_spots(got.state) ? digest_of_spots(object, got.state.size) : 0;

  const std::scoped_lock lock(mutex_);
  if (!object.state) {
    object.state = got.state;
    object.spots = spots;
  } else if (!got.state.is_as(*object.state)) {
    if (got.state.presence == RemoteState::Presence::denied) throw InputError(got.state.refusal);
    refuse_changed(object.address.name());
  }
  block.contents =
      place ? Contents{*place} : Contents{{}, std::make_shared<const Bytes>(std::move(got.bytes))};
  if (!place) hold(block, false);
}

// Makes it the latest, and lets the oldest go.
void Downloads::hold(Block& block, bool is_read) {
  if (std::exchange(block.is_read, is_read) == is_read && !held_.empty() && held_.front() == &block) return;
  held_.remove(&block);
  held_.push_front(&block);
  Index room_read = most_held_read;
  Index room_ahead = most_held_ahead;
  held_.remove_if([&](Block* other) {
    Index& room = other->is_read ? room_read : room_ahead;
    room -= std::max(least_held_bytes, std::ssize(*other->contents.held));
    if (room >= 0 || other->stage != Block::Stage::here) return false;
    *other = Block();
    return true;
  });
}

// A block that no thread has started on is fetched by the one that needs it.
Downloads::Contents Downloads::contents(Object& object, Index number) {
  std::unique_lock lock(mutex_);
  Block& block = object.blocks[number];
  has_arrived_.wait(lock, [&] { return block.stage != Block::Stage::coming; });
  if (block.stage != Block::Stage::here) {
    block.stage = Block::Stage::coming;
    lock.unlock();
    try {
      fetch(object, number, block);
    } catch (...) {
      block.failure = std::current_exception();
    }
    lock.lock();
    block.stage = Block::Stage::here;
    has_arrived_.notify_all();
  }
  if (block.failure) std::rethrow_exception(block.failure);
  return block.contents;
}

const RemoteState& Downloads::state(Object& object) {
  if (const std::scoped_lock lock(mutex_); object.state) return *object.state;
  contents(object, 0);
  return object.state.value();
}

void Downloads::read(Object& object, Index offset, std::span<std::uint8_t> out) {
  if (out.empty()) return;
  if (offset < 0 || offset + std::ssize(out) > state(object).size) refuse_changed(object.address.name());
  queue(object, {object.bytes_of_block(object.block_at(offset)).end, offset + std::ssize(out)});
  while (!out.empty()) {
    const Index number = object.block_at(offset);
    const Range bytes = object.bytes_of_block(number);
    const auto part = out.first(std::min(std::ssize(out), bytes.end - offset));
    const Contents found = contents(object, number);
    if (found.held) {
      std::memcpy(part.data(), &(*found.held)[offset - bytes.begin], part.size());
      if (const std::scoped_lock lock(mutex_); object.blocks[number].contents.held)
        hold(object.blocks[number], true);
    } else {
      log_->file().read(found.logged.begin + offset - bytes.begin, part);
    }
    out = out.subspan(part.size());
    offset += std::ssize(part);
  }
}

void Downloads::queue(Object& object, Range bytes) {
  if (bytes.end <= bytes.begin) return;
  const std::scoped_lock lock(mutex_);
  for (Index number = object.block_at(bytes.begin); number <= object.block_at(bytes.end - 1); ++number) {
    Block& block = object.blocks[number];
    if (block.stage != Block::Stage::unwanted) continue;
    block.stage = Block::Stage::queued;
    pool_.add([this, &object, &block, number] {
      if (const std::scoped_lock again(mutex_); block.stage != Block::Stage::queued) return;
      try {
        contents(object, number);
      } catch (const std::exception&) {
        return;  // the block keeps it
      }
    });
  }
}

void Downloads::will_read(Object& object, std::function<std::vector<Range>(Index)> locate) {
  pool_.add([this, &object, locate = std::move(locate)] {
    try {
      const Index size = state(object).size;
      if (size <= 0 || !locate) return;
      for (const Range bytes : locate(size))
        queue(object, {std::max<Index>(0, bytes.begin), std::min(size, bytes.end)});
    } catch (const std::exception&) {
      return;  // the read will meet it again
    }
  });
}

void Downloads::require_unchanged() {
  std::vector<std::future<void>> checks;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, known] : objects_) {
      if (!known->state) continue;
      const auto check = std::make_shared<std::packaged_task<void()>>([this, &object = *known] {
        const RemoteState& first = object.state.value();
        const RemoteState now = download(object.address, {0, 1}, pool_.stop()).state;
        if (first.is_present() && now.presence == RemoteState::Presence::denied)
          throw InputError(now.refusal);
        if (!now.is_as(first) ||
            (object.needs_spots(first) && digest_of_spots(object, first.size) != object.spots))
          refuse_changed(object.address.name());
      });
      checks.push_back(check->get_future());
      pool_.add([check] { (*check)(); });
    }
  }
  for (std::future<void>& check : checks) check.get();
}

}  // namespace syncyte
