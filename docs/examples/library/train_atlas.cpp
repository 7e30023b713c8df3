// train_atlas DATA BATCH_KEY OUT [ENGINE]: trains scVI through the library, alone or under mpirun.
#include <iostream>
#include <syncyte/parallel/agreement.hpp>
#include <syncyte/parallel/session.hpp>
#include <syncyte/workflows/train.hpp>

namespace {

class Printer final : public syncyte::Reporter {
 public:
  void say(std::string_view line) override { std::cout << line << '\n'; }
  void warn(std::string_view line) override { std::cerr << line << '\n'; }
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) {
    std::cerr << "Usage: train_atlas DATA BATCH_KEY OUT [ENGINE]\n";
    return 2;
  }
  syncyte::TrainRequest request{.inputs = {argv[1]}, .out = argv[3]};
  request.data.batch_key = argv[2];
  request.model.n_latent = 8;
  request.training.max_epochs = 3;
  if (argc > 4) request.running.engine = syncyte::from_name<syncyte::EngineKind>(argv[4]).value();

  const syncyte::MpiSession session;
  const syncyte::Cluster cluster(syncyte::Communicator::world());
  Printer printer;
  syncyte::Reporter silent;
  syncyte::Reporter& reporter = cluster.world.is_first() ? printer : silent;
  try {
    syncyte::train(request, cluster, reporter);
  } catch (const syncyte::AgreedError& error) {
    // Every rank has thrown it, so all can leave in order.
    reporter.warn(error.what());
    return 2;
  } catch (const std::exception& error) {
    // The other ranks know nothing of this one, and would wait for it.
    printer.warn(error.what());
    syncyte::MpiSession::abort(1);
  }
}
