#pragma once

#include "report/survey.hpp"
#include "training/run/run_record.hpp"

// report.html: the files of page/, with the run's data as JSON.
namespace syncyte {

// Adds `scores` and `advice` to `facts`, which is the run's run.json.
void add_findings(Json& facts, const RunRecord& run, const CellSurvey& survey);

std::string report_page(const Json& facts, const RunRecord& run, const CellSurvey& survey);

}  // namespace syncyte
