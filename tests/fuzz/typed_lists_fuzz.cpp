// One text as a config file, a list of genes and a manifest.
#include "atlas/inputs/input_list.hpp"
#include "atlas/labels/gene_list.hpp"
#include "cli/parsing/config_file.hpp"
#include "folder.hpp"

namespace {

using namespace syncyte;

void read_every_way(std::string_view text, const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "typed";
  // Without slashes, a manifest can name nothing outside this folder but its parent, and no address.
  std::string contents(text);
  std::erase_if(contents, [](char letter) { return letter == '/' || letter == '\\'; });
  try {
    write_text_file(path, text);
    cli::read_config(path);
    describe_dates(
        read_gene_list(read_text_rows(path), [](const std::string& name) { return name.starts_with('g'); })
            .absent,
        true);
    write_text_file(path, contents);
    Reporter silent;
    name_samples(list_inputs(std::vector{'@' + path.string()}, silent));
  } catch (const InputError&) {
    return;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return test::fuzz_in_folder(data, size, read_every_way);
}
