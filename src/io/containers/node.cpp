#include "io/containers/node.hpp"

#include "core/text.hpp"

namespace syncyte {

NodePtr Node::at(const std::string& path) const {
  if (NodePtr child = find(path)) return child;
  refuse("{} is damaged: {} has no {}. Copy or write it again.", file_name(),
         this->path().empty() ? "it" : printable(this->path()), in_quotes(path));
}

NodePtr Node::vector_at(const std::string& path) const {
  NodePtr child = at(path);
  if (child->is_group() || child->shape().size() != 1)
    refuse("{} is damaged: {} is not an array with one axis. Write it again.", file_name(),
           printable(child->path()));
  child->require_readable();
  return child;
}

std::vector<std::string> Node::texts_at(const std::string& path, Index most_rows) const {
  const NodePtr child = vector_at(path);
  if (child->rows() > most_rows) {
    refuse("{}: {} has {} entries, and the limit is {}. Keep fewer.", file_name(), printable(child->path()),
           with_commas(child->rows()), with_commas(most_rows));
  }
  return child->read_texts({0, child->rows()});
}

std::string Node::text_attribute(const std::string& name) const {
  const auto texts = texts_attribute(name);
  return texts.empty() ? "" : texts[0];
}

Index Node::rows() const {
  const auto sizes = shape();
  return sizes.empty() ? 1 : sizes[0];
}

ValueKind Node::kind() const {
  const auto stored = type();
  return stored ? kind_of(*stored) : ValueKind::other;
}

}  // namespace syncyte
