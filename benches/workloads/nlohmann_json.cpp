// Edits a document, patches it back, and takes it through the binary formats.

#include "digest.h"

#include <nlohmann/json.hpp>

using nlohmann::json;

namespace {

struct Station {
  std::string Name;
  double Height;
  std::vector<int> Readings;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Station, Name, Height, Readings)

} // namespace

int main() {
  json Document = json::parse(R"({"version": 3, "units": {"height": "m"}, "stations": []})");
  for (int Index = 0; Index < 200; ++Index)
    Document["stations"].push_back(
        Station{"station " + std::to_string(Index), random_below(9000) / 4.0, {Index, -Index}});

  json Edited = Document;
  Edited.merge_patch({{"version", nullptr}, {"units", {{"readings", "mm"}}}});
  Edited["/stations/7/Name"_json_pointer] = "summit";
  require(Edited.patch(json::diff(Edited, Document)) == Document, "a patch undoes the edits");
  require(Document.flatten().unflatten() == Document, "flattening loses nothing");
  require(json::from_cbor(json::to_cbor(Document)) == Document, "CBOR loses nothing");
  require(json::from_msgpack(json::to_msgpack(Document)) == Document, "MessagePack loses nothing");

  for (const Station &Each : Edited.at("stations").get<std::vector<Station>>())
    add_text(Each.Name.c_str());
  add_text(Edited.dump(2).c_str());
  printf("digest %x\n", digest);
}
