#include "commands/doublets/doublet_outputs.hpp"

#include <nlohmann/json.hpp>
#include <numeric>

#include "commands/doublets/classifier_fit.hpp"
#include "inference/label_outputs.hpp"
#include "report/page_frame.hpp"

namespace syncyte {
namespace {

constexpr std::size_t most_listed_samples = 500;

std::string classifier_folder(Index sample) {
  return fmt::format("classifiers/{}", sample);
}

}  // namespace

DoubletOutputs::DoubletOutputs(const DoubletOptions& options, const Samples& samples, const VerdictLog& log)
    : options_(options), samples_(samples), log_(log), rows_(samples.size()) {
  log.for_each([&](const SampleVerdict& verdict) {
    const SampleVerdict::Facts& facts = verdict.facts;
    Row& row = rows_.at(facts.sample);
    row = {
        std::ssize(verdict.scores),
        std::ranges::count_if(verdict.scores, [&](float score) { return score > options.threshold.value(); }),
        facts.epochs};
    if (const Index n = std::reduce(facts.simulated.begin(), facts.simulated.end()); n > 0)
      row.simulated_found = static_cast<double>(facts.simulated_found) / static_cast<double>(n);
    all_.scored += row.scored;
    all_.doublets += row.doublets;
    for (const float score : verdict.scores) ++observed_[bin_of_score(score)];
    std::ranges::transform(simulated_, facts.simulated, simulated_.begin(), std::plus());
  });
}

void DoubletOutputs::add_scores(const std::filesystem::path& path, Index n_cells,
                                const DataContext& context) const {
  // The buffer also bounds a bucket's cells, each of which is a Category as it is written.
  RecordSorter sorter(context.scratch, n_cells, n_cells * Index{sizeof(std::optional<Category>)}, 1 << 20);
  log_.for_each([&](const SampleVerdict& verdict) {
    for (std::size_t i = 0; i < verdict.cells.size(); ++i)
      sorter.add({verdict.cells[i], bytes_of(std::span(&verdict.scores[i], 1))});
  });
  Hdf5Node root = Hdf5Node::open_for_update(path);
  {
    const ColumnWriter scores =
        add_own_column(root, "doublet_score", {.values = ValueType::float32}, n_cells, context.reporter);
    const ColumnWriter calls =
        add_own_column(root, "predicted_doublet", {.values = ValueType::boolean}, n_cells, context.reporter);
    for (Index bucket = 0; bucket < sorter.n_buckets(); ++bucket) {
      const Range cells = sorter.keys_of(bucket);
      ColumnValues numbers(cells.size());
      ColumnValues flags(cells.size(), Category(false));
      for (const Record& record : sorter.collect(bucket, Communicator::self(), 0)) {
        const double score = ByteReader(record.payload).value<float>();
        numbers[record.key - cells.begin] = score;
        flags[record.key - cells.begin] = score > options_.threshold.value();
      }
      scores.write(cells.begin, numbers);
      calls.write(cells.begin, flags);
    }
  }
  root.close();
}

void DoubletOutputs::write_classifiers(const std::filesystem::path& folder, Index n_features) const {
  Model model = new_classifier(n_features);
  const ParameterLayout layout = model.layout();
  log_.for_each([&](const SampleVerdict& verdict) {
    if (verdict.classifier.empty()) return;
    const std::span<const float> values = verdict.classifier;
    model.tensors = to_tensors(layout, values.first(layout.n_weights), values.subspan(layout.n_weights));
    model.registry.n_cells = verdict.facts.classifier_rows;
    const std::filesystem::path own = folder / classifier_folder(verdict.facts.sample);
    std::filesystem::create_directories(own);
    PendingFile file(own / "model.pt");
    export_to_scvi(model, file.path());
    file.commit();
  });
}

std::string DoubletOutputs::samples_csv() const {
  std::string csv = "sample,cells,scored_cells,doublets,doublet_rate,simulated_found,epochs";
  csv += options_.save_classifiers ? ",classifier\n" : "\n";
  for (Index sample = 0; sample < samples_.size(); ++sample) {
    const Row& row = rows_[sample];
    if (samples_.n_cells(sample) == 0) continue;
    csv += fmt::format("{},{},{},", csv_field(samples_.name(sample)), samples_.n_cells(sample), row.scored);
    csv +=
        row.scored == 0
            ? ",,,"
            : fmt::format("{},{:.6g},{},{}", row.doublets, row.rate(),
                          row.simulated_found ? fmt::format("{:.6g}", *row.simulated_found) : "", row.epochs);
    if (options_.save_classifiers) csv += ',' + (row.scored == 0 ? "" : classifier_folder(sample));
    csv += '\n';
  }
  return csv;
}

std::vector<std::string> DoubletOutputs::unscored_names() const {
  std::vector<std::string> names;
  for (Index sample = 0; sample < samples_.size(); ++sample) {
    if (samples_.n_cells(sample) > 0 && rows_[sample].scored == 0) names.push_back(samples_.name(sample));
  }
  return names;
}

void DoubletOutputs::tell(Reporter& reporter) const {
  if (const std::vector<std::string> names = unscored_names(); !names.empty())
    reporter.warn(fmt::format("{} fewer than {} with counts, and {} left unscored: {}.",
                              counted(std::ssize(names), "sample has", "samples have"),
                              counted(options_.min_sample_cells, "cell"), names.size() == 1 ? "is" : "are",
                              list_names(names)));
  std::vector<double> rates;
  for (const Row& row : rows_) {
    if (row.scored > 0) rates.push_back(100 * row.rate());
  }
  if (rates.empty()) return;
  const auto [least, most] = std::ranges::minmax(rates);
  reporter.say(fmt::format("Called {} of {} doublets: {:.1f}%{}.", with_commas(all_.doublets),
                           counted(all_.scored, "cell"), 100 * all_.rate(),
                           rates.size() == 1 ? ""
                                             : fmt::format(", and from {:.1f}% to {:.1f}% in the {}", least,
                                                           most, counted(std::ssize(rates), "sample"))));
}

Json DoubletOutputs::totals() const {
  return {{"samples", std::ranges::count_if(rows_, [](const Row& row) { return row.scored > 0; })},
          {"scored_cells", all_.scored},
          {"doublets", all_.doublets},
          {"unscored_samples", unscored_names()}};
}

Json DoubletOutputs::pictures() const {
  std::vector<Index> order;
  for (Index sample = 0; sample < samples_.size(); ++sample) {
    if (rows_[sample].scored > 0) order.push_back(sample);
  }
  std::ranges::stable_sort(order, std::greater(), [this](Index sample) { return rows_[sample].rate(); });
  order.resize(std::min(order.size(), most_listed_samples));
  Json listed = Json::array();
  for (const Index sample : order)
    listed.push_back({{"name", shortened_name(samples_.name(sample))},
                      {"cells", rows_[sample].scored},
                      {"doublets", rows_[sample].doublets}});
  return {{"observed", observed_}, {"simulated", simulated_}, {"samples", listed}};
}

}  // namespace syncyte
