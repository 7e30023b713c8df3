#include "atlas/inputs/inputs.hpp"

#include <cmath>
#include <numeric>

#include "atlas/inputs/gene_doubts.hpp"
#include "atlas/inputs/input_list.hpp"
#include "atlas/labels/gene_list.hpp"
#include "core/text.hpp"
#include "io/bytes/digest.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// The way to ask for X where a model would choose another matrix.
MatrixName named_x() {
  return {.layer = "X"};
}

// A key of several columns joins their labels with underscores.
bool are_all_known(std::span<const std::string> names, std::span<const std::string> labels) {
  const std::set<std::string> whole(labels.begin(), labels.end());
  return std::ranges::all_of(names, [&](const std::string& name) {
    return whole.contains(name) || std::ranges::any_of(labels, [&](const std::string& label) {
             return ('_' + label + '_').find('_' + name + '_') != std::string::npos;
           });
  });
}

// Only the first rank need see a manifest.
std::vector<Input> list_on_first_rank(std::span<const std::string> data, const DataOptions& options,
                                      const DataContext& context, SampleSheet& sheet) {
  const KnownLabels& known = options.known;
  Bytes bytes;
  on_first_rank(context.cluster.world, [&] {
    SampleSheet read;
    const std::vector<std::string> addresses = list_inputs(data, context.reporter, options.encoding, read);
    for (const std::string& word : data) {
      if (word.starts_with('@')) context.watch->protect(word.substr(1));
    }
    const std::vector<std::string> names = name_samples(addresses);
    const std::vector<std::string> former = label_inputs(addresses);
    const bool keeps_former =
        known.follow_former_rules || (addresses.size() > 1 && are_all_known(former, known.of_sources) &&
                                      !are_all_known(names, known.of_sources));
    for (const auto* texts : {&addresses, keeps_former ? &former : &names, &former})
      append_texts(bytes, *texts);
    for (const SampleSheet::Entries& column : read.columns) {
      append_text(bytes, column.heading);
      append_text(bytes, column.delimiter);
      append_texts(bytes, column.texts);
    }
  });
  context.cluster.world.broadcast(bytes);
  ByteReader in(bytes);
  std::vector<Input> list;
  for (std::string& address : take_texts(in)) list.push_back({.address = std::move(address)});
  for (std::string Input::* member : {&Input::label, &Input::former_label}) {
    for (std::size_t i = 0; std::string& label : take_texts(in)) list[i++].*member = std::move(label);
  }
  while (!in.done()) sheet.columns.push_back({take_text(in), take_text(in), take_texts(in)});
  return list;
}

bool is_packed_file(const std::string& address, InputWatch& watch) {
  std::error_code error;
  if (is_remote(address) || !std::filesystem::is_regular_file(address, error)) return false;
  watch.note(address);
  return PackedFile::is_packed(address);
}

std::string digest_of_cells(const Table& obs) {
  Digest digest;
  digest.add(obs.rows());
  for (const std::string& name : obs.read_index(Range{0, obs.rows()}.piece(0, 64))) digest.add(name);
  return in_hex(digest.value());
}

// Every rank holds every column's categories, so barcodes that anndata made categorical go back to text.
ColumnType within_limit(const ColumnType& type) {
  if (std::ssize(type.categories) <= max_categories) return type;
  return {.values = type.values, .nullable = true, .missing_is_nan = true, .is_made_nullable = true};
}

void append_columns(Bytes& out, const Table& obs) {
  append_text(out, obs.index_name());
  append_type(out, within_limit(obs.index().type()));
  append_texts(out, obs.columns());
  for (const std::string& name : obs.columns()) {
    try {
      const Column column = obs.column(name, "");
      append_text(out, "");
      append_type(out, within_limit(column.type()));
    } catch (const InputError& error) {
      append_text(out, error.what());
    }
  }
}

void take_columns(ByteReader& in, ObsSchema& schema) {
  const std::string index_name = take_text(in);
  schema.index_name = schema.index.n_added() == 0 || schema.index_name == index_name ? index_name : "_index";
  schema.index.add(take_type(in));
  for (const std::string& name : take_texts(in)) {
    if (!schema.columns.contains(name)) schema.names.push_back(name);
    ColumnMerger& merger = schema.columns[name];
    if (const std::string problem = take_text(in); problem.empty()) {
      merger.add(take_type(in));
    } else {
      schema.problems.emplace(name, problem);
    }
  }
}

void tell_first(std::span<const std::string> lines, std::string_view kind,
                void (Reporter::*tell)(std::string_view), Reporter& reporter) {
  constexpr Index most = 10;
  for (const std::string& line : lines.first(std::min(std::ssize(lines), most))) (reporter.*tell)(line);
  if (std::ssize(lines) > most)
    (reporter.*tell)(fmt::format("There are {} more such {}.", with_commas(std::ssize(lines) - most), kind));
}

// It goes by the arrays, since anndata.concat drops the word in uns that scvi-tools goes by.
bool has_posteriors(const DataFile& file) {
  return std::ranges::any_of(posterior_stems, [&](std::string_view stem) {
    return file.cell_array(fmt::format("{}latent_qzm", stem)).has_value();
  });
}

}  // namespace

Inputs::Inputs(std::span<const std::string> data, const DataOptions& options, const DataContext& context)
    : watch_(context.watch),
      opener_({options.modality,
               options.genome,
               options.genes_in,
               context.scratch,
               watch_,
               options.encoding,
               {options.layer, options.model_layer, "counts"},
               options.takes_proteins ? std::optional(options.proteins) : std::nullopt}),
      follows_model_(options.model_uses_raw || !options.model_layer.empty()),
      gene_key_(options.gene_key),
      list_(list_on_first_rank(data, options, context, sheet_)) {
  const Communicator& world = context.cluster.world;
  if (std::ranges::any_of(list_, is_remote, &Input::address) ||
      std::ranges::any_of(options.obs_tables(), is_remote))
    opener_.share_downloads(context.cluster);
  bool is_one_packed_file = false;
  agree(world, [&] {
    if (options.use_raw && !options.layer.empty())
      refuse("--layer and --use-raw name different matrices. Give one of them.");
    is_one_packed_file = size() == 1 && is_packed_file(list_[0].address, *watch_);
  });
  if (!world.all(!is_one_packed_file))
    only_packed_ = std::make_shared<PackedFile>(list_[0].address, context.cluster);

  std::vector<std::string> notes;
  std::vector<std::string> warnings;
  for (Index first = 0; first < size(); first += world.size()) {
    Bytes own;
    agree(world, [&] {
      if (first + world.rank() < size()) own = survey(first + world.rank(), options);
    });
    const Bytes all = world.join_all(own);
    agree(world, [&] {
      for (ByteReader in(all); !in.done();) take_survey(in, options, notes, warnings);
    });
  }
  tell_first(notes, "notes", &Reporter::say, context.reporter);
  tell_first(warnings, "warnings", &Reporter::warn, context.reporter);

  for (auto& [name, merger] : schema_.columns) {
    if (merger.n_added() < size()) merger.allow_missing();
  }
  genes_.finish(options.model_genes.empty() ? options.join : Join::outer, size());
  agree(world, [&] { check_matrices(options, context.reporter); });
}

// Returns its entries.
Index Inputs::choose_matrix(Index i, const DataOptions& options) {
  Input& input = list_[i];
  input.matrix = {options.layer, options.use_raw};
  if (input.is_packed) {
    const PackedDescription& description = packed(i)->description();
    if (size() == 1 && input.matrix != MatrixName{} && input.matrix != description.matrix) {
      refuse("{} was packed from {}, and holds no other matrix. Leave out --layer and --use-raw.",
             file(i).name(), description.matrix.label());
    }
    input.matrix = description.matrix;
    if (description.n_cells != file(i).obs().rows() ||
        std::ranges::max(description.gene_rows) >= file(i).var(input.matrix.raw).rows()) {
      refuse("{} is a damaged packed file: its counts do not match its obs and var. Pack the data again.",
             file(i).name());
    }
    return description.totals.nonzeros;
  }
  if (options.ignores_counts) {
    input.has_matrix = false;
    return 0;
  }
  const std::vector<MatrixName> matrices = file(i).matrices();
  const auto has = [&](const MatrixName& matrix) {
    return std::ranges::find(matrices, matrix) != matrices.end();
  };
  const bool is_given = input.matrix != MatrixName{};
  const MatrixName of_model{options.model_layer, options.model_uses_raw};
  // Most files keep normalised values in raw, unlike those that such a model was trained on.
  if (!is_given && has(of_model) &&
      (!of_model.raw || holds_counts(file(i), of_model) || !holds_counts(file(i), {})))
    input.matrix = of_model;
  if (input.matrix == named_x() && !has(named_x())) input.matrix = {};
  // CELLxGENE keeps the counts in raw if X is normalised, and otherwise in X.
  if (!has(input.matrix) && size() > 1 && holds_counts(file(i), {})) input.matrix = {};
  if (!has(input.matrix) && !is_given && options.only_describes) {
    input.has_matrix = size() > 1 || !matrices.empty();
    if (!matrices.empty()) input.matrix = matrices[0];
  }
  return input.has_matrix ? file(i).matrix(input.matrix)->n_entries() : 0;
}

Bytes Inputs::survey(Index i, const DataOptions& options) {
  Input& input = list_[i];
  input.is_packed = is_packed_file(input.address, *watch_);
  if (input.is_packed && !only_packed_) packed(i)->check_annotations();
  const Index entries = choose_matrix(i, options);
  input.is_minified = entries == 0 && !input.is_packed && has_posteriors(file(i));
  if (input.is_minified && !options.only_describes && (!options.takes_minified || options.limits_cells())) {
    refuse("{} is minified: it has each cell's posterior, and no counts. {}", file(i).name(),
           options.takes_minified
               ? "Leave out --min-genes and the other limits on a cell's counts."
               : "Give the full data. Only embed, de and map's --reference-latent can use this.");
  }
  const Table obs = file(i).obs();
  const StoredGenes genes = stored_genes(i);

  Bytes out;
  append_varint(out, i);
  append_text(out, file(i).name());
  append_text(out, input.is_packed ? "packed" : file(i).format());
  append_text(out, input.matrix.layer);
  append_text(out, digest_of_cells(obs));
  for (const bool flag : {input.matrix.raw, input.has_matrix, input.is_packed, input.is_minified,
                          genes.find_key(gene_key_).has_value()})
    append_value(out, flag);
  append_varint(out, obs.rows());
  append_varint(out, entries + work_per_cell * obs.rows());
  const std::vector<std::string> gene_names = genes.names(gene_key_);
  std::vector<std::string> warnings = file(i).warnings();
  if (!options.ignores_counts)
    std::ranges::move(doubt_gene_names(file(i).name(), gene_names), std::back_inserter(warnings));
  append_texts(out, file(i).notes());
  append_texts(out, warnings);
  append_columns(out, obs);

  append_varint(out, std::ssize(gene_names));
  Bytes names;
  append_texts(names, gene_names);
  const std::size_t hash =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(names.data()), names.size()});
  append_value(out, hash);
  if (gene_lists_.contains(hash)) names.assign(1, 0);  // an empty list
  append(out, names);
  return out;
}

void Inputs::take_survey(ByteReader& in, const DataOptions& options, std::vector<std::string>& notes,
                         std::vector<std::string>& warnings) {
  const Index i = in.varint();
  Input& input = list_[i];
  for (std::string* text : {&input.name, &input.format, &input.matrix.layer, &input.cells_digest})
    *text = take_text(in);
  for (bool* flag :
       {&input.matrix.raw, &input.has_matrix, &input.is_packed, &input.is_minified, &input.has_gene_key})
    *flag = in.value<bool>();
  for (Range Input::* range : {&Input::rows, &Input::work}) {
    const Index begin = i == 0 ? 0 : (list_[i - 1].*range).end;
    input.*range = {begin, begin + in.varint()};
  }
  for (auto* lines : {&notes, &warnings}) std::ranges::move(take_texts(in), std::back_inserter(*lines));
  take_columns(in, schema_);
  input.n_genes = in.varint();

  const auto [list, is_new] = gene_lists_.emplace(in.value<std::size_t>(), std::ssize(gene_lists_));
  input.gene_list = list->second;
  std::vector<std::string> names = take_texts(in);
  if (!is_new) return;
  if (names.empty() && !options.ignores_counts)
    refuse("{} has no genes. Give a file that holds counts.", input.name);
  genes_.add(i, std::move(names));
}

void Inputs::check_matrices(const DataOptions& options, Reporter& reporter) const {
  if (n_rows() == 0) refuse("{}: there are no cells. Give a file that holds counts.", name());
  if (!gene_key_.empty() && std::ranges::none_of(list_, &Input::has_gene_key))
    stored_genes(0).read(gene_key_, "--gene-key");
  const bool is_given = options.use_raw || !options.layer.empty();
  const MatrixName wanted = is_given ? MatrixName{options.layer, options.use_raw}
                                     : MatrixName{options.model_layer, options.model_uses_raw};
  if (wanted == MatrixName{} || wanted == named_x()) return;
  std::vector<std::string> others;
  for (const Input& input : list_) {
    if (!input.is_packed && input.matrix != wanted) others.push_back(input.label);
  }
  if (is_given && std::ssize(others) == size()) file(0).matrix(wanted);  // which refuses
  if (!others.empty()) {
    reporter.say(fmt::format("{} no {}{}, so the counts are taken from X there: {}.",
                             counted(std::ssize(others), "input has", "inputs have"), wanted.label(),
                             wanted.raw && !is_given ? " that holds counts" : "", list_some(others)));
  } else if (!is_given) {
    reporter.say(fmt::format("The counts are taken from {}, as the model's were.", wanted.label()));
  }
}

Index Inputs::input_of_row(Index row) const {
  return std::ranges::partition_point(list_, [row](const Input& input) { return input.rows.end <= row; }) -
         list_.begin();
}

std::string Inputs::name() const {
  return size() == 1 ? list_[0].name : counted(size(), "input");
}

std::string Inputs::point_to_counts(Index i) const {
  const bool is_x = follows_model_ && list_[i].matrix != MatrixName{} && holds_counts(file(i), {});
  return is_x ? fmt::format(" Counts are in X: {}.", named_x().option())
              : syncyte::point_to_counts(file(i), list_[i].matrix);
}

void Inputs::close() const {
  file_.reset();
  packed_.reset();
}

void Inputs::turn_to(Index i) const {
  if (std::exchange(open_, i) != i) close();
}

const DataFile& Inputs::file(Index i) const {
  turn_to(i);
  if (!file_) file_ = opener_.open(list_[i].address);
  return *file_;
}

std::shared_ptr<const PackedFile> Inputs::packed(Index i) const {
  if (only_packed_) return only_packed_;
  turn_to(i);
  if (!packed_) {
    watch_->note(list_[i].address);
    packed_ = std::make_shared<PackedFile>(list_[i].address);
  }
  return packed_;
}

StoredGenes Inputs::stored_genes(Index i) const {
  return {file(i).var(list_[i].matrix.raw),
          list_[i].is_packed ? packed(i)->description().gene_rows : std::vector<std::int32_t>()};
}

std::vector<std::int32_t> Inputs::gene_places(Index i) const {
  if (size() > 1) return genes_.places(stored_genes(i).names(gene_key_));
  std::vector<std::int32_t> places(genes_.names().size());
  std::iota(places.begin(), places.end(), 0);
  return places;
}

bool holds_counts(const DataFile& file, const MatrixName& matrix) {
  try {
    const std::vector<float> values = file.matrix(matrix)->sample_values();
    return !values.empty() && std::ranges::all_of(values, [](float v) {
      return v >= 0 && v <= max_count && v == std::round(v);
    });
  } catch (const InputError&) {
    return false;
  }
}

std::string point_to_counts(const DataFile& file, const MatrixName& instead_of) {
  for (const MatrixName& other : file.matrices()) {
    if (other != instead_of && holds_counts(file, other))
      return fmt::format(" Counts are in {}: {}.", other.label(), other.option());
  }
  return "";
}

}  // namespace syncyte
