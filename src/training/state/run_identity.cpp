#include "training/state/run_identity.hpp"

#include "core/text.hpp"
#include "io/bytes/files.hpp"
#include "io/tables/table.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

template <class T>
std::string value_text(const T& value) {
  if constexpr (NamedEnum<T>) {
    return std::string(name_of(value));
  } else if constexpr (requires { value.has_value(); }) {
    return value ? value_text(*value) : "not given";
  } else {
    return fmt::format("{}", value);
  }
}

auto option_adder(Identity& identity) {
  return [&identity](std::string name, const auto& value) {
    std::ranges::replace(name, '_', '-');
    identity["--" + name] = value_text(value);
  };
}

std::string digest_text(std::uint32_t checksum) {
  return fmt::format("checksum {:08x}", checksum);
}

template <class T>
std::uint32_t digest(std::span<T> values, std::uint32_t so_far = 0) {
  return crc32(bytes_of(values), so_far);
}

std::uint32_t digest_name(const std::string& name, std::uint32_t so_far) {
  return digest(std::span(name.c_str(), name.size() + 1), so_far);
}

// Of cells at even steps through the input. It is a sum, so it does not matter who has which.
std::uint32_t digest_counts(const AtlasView& view, const DataShape& shape, const Communicator& ranks,
                            ThreadTeam& team) {
  const Index stride = divide_up(view.split().n_cells(), 2048);
  CellSource& cells = view.cells();
  Index sum = 0;
  agree(ranks, [&] {
    Block block(shape, 1, cells.max_nonzeros_per_cell());
    view.for_each_own_block([&](CellList own) {
      for (const Index& cell : own) {
        if (cell % stride != 0) continue;
        block.read(cells, {&cell, 1}, team);
        const Range entries{0, block.offsets[1]};
        sum += digest(slice(block.counts, entries), digest(slice(block.genes, entries), digest(block.cells)));
      }
    });
  });
  return static_cast<std::uint32_t>(ranks.combine(sum, Combine::sum));
}

}  // namespace

Identity identify_model(const ModelOptions& options) {
  Identity identity;
  option_adder(identity)("model", options.kind);
  for_each_option(options, option_adder(identity));
  return identity;
}

Identity identify_options(const TrainRequest& request) {
  Identity identity = identify_model(request.model);
  const auto add = option_adder(identity);
  const TrainingOptions& training = request.training;
  add("batch_size", training.batch_size);
  add("train_size", training.train_size);
  add("seed", training.seed);
  if (request.model.kind == ModelKind::totalvi) {
    add("adversarial_classifier", training.adversarial_classifier);
    add("empirical_protein_background_prior", training.empirical_protein_background_prior);
  }
  if (training.blocks_per_step) add("blocks_per_step", training.blocks_per_step);
  if (training.schedule != ScheduleKind::automatic) add("schedule", training.schedule);
  return identity;
}

void bring_up_to_date(Identity& stored) {
  stored.try_emplace("--model", name_of(ModelKind::scvi));
  stored.try_emplace("--schedule", name_of(ScheduleKind::scvi_tools));
  stored.try_emplace(starting_model_entry, "none");
  stored.try_emplace(label_rules_entry, "former");
}

Identity identify_results(const DataIdentity& whole) {
  return {{"the digest of the cells' names", in_hex(whole.cells)},
          {"the digest of obs", in_hex(whole.columns)},
          {"the identity of the data", whole.text()}};
}

Identity identify_data(const AtlasView& view, const Dataset& dataset, const DataIdentity& whole,
                       const CellColumns& columns, const Communicator& ranks, ThreadTeam& team) {
  const Registry& registry = columns.registry;
  const Split& split = view.split();
  std::uint32_t genes = 0;
  for (const std::string& gene : registry.genes) genes = digest_name(gene, genes);
  Identity identity{
      {"the number of cells", with_commas(split.n_cells())},
      {"the number of training cells", with_commas(split.training().size())},
      {"the list of genes",
       fmt::format("{} with {}", counted(std::ssize(registry.genes), "gene"), digest_text(genes))},
      {"the number of nonzeros", with_commas(view.rows().totals().nonzeros)},
      {"the sum of the counts", fmt::format("{:.10g}", view.rows().totals().total_counts)},
      {"the digest of the counts", in_hex(whole.counts)},
      {"--train-cells",
       dataset.training_marks().empty() || std::ranges::count(dataset.training_marks(), 0) == 0
           ? "all cells"
           : "cells with " + digest_text(digest(dataset.training_marks()))},
      // Runs of the first release have only this.
      {"a sample of the counts", digest_text(digest_counts(view, registry.shape(), ranks, team))}};

  const auto add_column = [&](const std::string& option, const std::string& key, std::uint32_t checksum) {
    std::string& text = identity[option];
    if (!key.empty())
      text += fmt::format("{}{} with {}", text.empty() ? "" : ", ", in_quotes(key), digest_text(checksum));
  };
  for (std::size_t i = 0; i < registry.categorical.size(); ++i) {
    std::uint32_t checksum = digest(columns.codes[i].values());
    for (const Category& category : registry.categorical[i].categories)
      checksum = digest_name(to_text(category), checksum);
    constexpr std::array options{"--batch-key", "--labels-key", "--categorical-covariate-keys"};
    add_column(options.at(std::min<std::size_t>(i, first_covariate_column)), registry.categorical[i].key,
               checksum);
  }
  for (std::size_t i = 0; i < registry.continuous_keys.size(); ++i)
    add_column("--continuous-covariate-keys", registry.continuous_keys[i],
               digest(columns.continuous[i].values()));
  add_column("--size-factor-key", registry.size_factor_key, digest(columns.size_factors.values()));
  for (const char* option : {"--batch-key", "--labels-key", "--categorical-covariate-keys",
                             "--continuous-covariate-keys", "--size-factor-key"}) {
    if (identity[option].empty()) identity[option] = "not given";
  }

  if (registry.proteins.size() > 0)
    identity["the list of proteins"] = fmt::format("{} with {}", counted(registry.proteins.size(), "protein"),
                                                   in_hex(digest_of_names(registry.proteins.names)));

  // A streamed file's own shuffle decides the split.
  std::vector<Index> first_cells(std::min<Index>(64, split.training().end));
  for (Index position = 0; position < std::ssize(first_cells); ++position)
    first_cells[position] = split.cell_at(position);
  identity[split_entry] = digest_text(digest(std::span(first_cells)));
  return identity;
}

void require_same(const Identity& now, const Identity& then, const std::filesystem::path& folder) {
  std::vector<std::string> differences;
  for (const auto& [name, value] : now) {
    const auto former = then.find(name);
    if (former != then.end() && former->second != value)
      differences.push_back(fmt::format("{} was {}, and is now {}", name, former->second, value));
  }
  if (differences.empty()) return;
  std::string text = printable(differences[0]);
  for (const std::string& difference : std::span(differences).subspan(1))
    text += "; " + printable(difference);
  refuse(
      "The run in {} cannot be resumed with other data or options: {}. Give what it had, or start again with "
      "--overwrite in place of --resume.",
      printable(folder.string()), text);
}

}  // namespace syncyte
