// A matrix in the memory of the Python process that started the job, which sends its rows through a socket.
// docs/development/architecture.md has the messages.
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "io/matrices/matrices.hpp"

namespace syncyte {
namespace {

class ServedMatrix final : public CellMatrix {
 public:
  ServedMatrix(const Node& group, MatrixContext context)
      : context_(std::move(context)),
        offsets_(group.vector_at("indptr")),
        // The prefix keeps a file from naming any other program's socket.
        name_("syncyte-" + group.text_attribute("socket")) {
    require(offsets_->rows() == n_cells() + 1 && name_.size() < sizeof(sockaddr_un::sun_path));
    offsets_->read({{n_cells(), n_cells() + 1}}, std::span(&n_entries_, 1), nullptr);
  }
  ~ServedMatrix() override {
    if (socket_ >= 0) close(socket_);
  }
  ServedMatrix(const ServedMatrix&) = delete;
  ServedMatrix& operator=(const ServedMatrix&) = delete;

  Index n_cells() const override { return context_.n_cells; }
  Index n_genes() const override { return context_.n_genes; }
  std::string_view layout() const override { return "csr"; }
  Index n_entries() const override { return n_entries_; }
  Index bytes_read() const override { return bytes_read_; }
  std::string_view method() const override { return "socket"; }

  void read_offsets(Range cells, std::span<Index> out) override {
    offsets_->read({cells}, out, nullptr);
    require(std::ranges::is_sorted(out) && (out.empty() || (out.front() >= 0 && out.back() <= n_entries_)));
  }

  void read(Range cells, CsrRows& out, ThreadTeam& /*team*/) override { fetch(cells, out); }

  std::vector<float> sample_values() override {
    CsrRows rows;
    fetch(Range{0, n_cells()}.piece(0, 100), rows);
    return rows.values;
  }

 private:
  void require(bool holds) const {
    if (!holds)
      refuse(
          "{}: {} was in the memory of a Python process, which does not send it to this rank. Save the "
          "AnnData, and give its file.",
          context_.file, context_.label);
  }

  // The name is an abstract one, which starts with a zero byte and leaves no file behind.
  void open_socket() {
    sockaddr_un address{.sun_family = AF_UNIX};
    std::ranges::copy(name_, &address.sun_path[1]);
    socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(connect(socket_, reinterpret_cast<const sockaddr*>(&address),
                    offsetof(sockaddr_un, sun_path) + 1 + name_.size()) == 0);
  }

  template <class T>
  void receive(std::vector<T>& values, Index size) {
    values.resize(size);
    for (auto rest = writable_bytes_of(std::span(values)); !rest.empty();) {
      const ssize_t n = recv(socket_, rest.data(), rest.size(), MSG_WAITALL);
      if (n < 0 && errno == EINTR) continue;
      require(n > 0);
      rest = rest.subspan(n);
      bytes_read_ += n;
    }
  }

  void fetch(Range cells, CsrRows& out) {
    if (socket_ < 0) open_socket();
    const std::array request{cells.begin, cells.end};
    require(send(socket_, request.data(), sizeof(request), MSG_NOSIGNAL) == sizeof(request));
    receive(out.offsets, cells.size() + 1);
    require(out.offsets[0] == 0 && std::ranges::is_sorted(out.offsets) && out.offsets.back() <= n_entries_);
    receive(out.genes, out.offsets.back());
    receive(out.values, out.offsets.back());
    require(
        std::ranges::all_of(out.genes, [n = n_genes()](std::int32_t gene) { return gene >= 0 && gene < n; }));
  }

  MatrixContext context_;
  NodePtr offsets_;
  std::string name_;
  Index n_entries_ = 0;
  Index bytes_read_ = 0;
  int socket_ = -1;
};

}  // namespace

std::unique_ptr<CellMatrix> open_served(const NodePtr& group, const MatrixContext& context) {
  return std::make_unique<ServedMatrix>(*group, context);
}

}  // namespace syncyte
