// Builds a document of orders, writes it in two styles, reads it back, and queries and edits it.

#include "digest.h"

#include <json/json.h>

#include <memory>
#include <sstream>

namespace {

Json::Value makeOrder(int Id) {
  Json::Value Order;
  Order["id"] = Id;
  Order["customer"] = "Zo\u00eb \"" + std::to_string(random_below(50)) + "\"";
  Order["paid"] = random_below(3) != 0;
  Order["coupon"] = Json::nullValue;
  for (unsigned Count = 1 + random_below(5); Count; --Count) {
    Json::Value &Item = Order["items"].append(Json::objectValue);
    Item["price"] = random_below(10000) / 8.0;
    Item["serial"] = Json::UInt64(random_below(1000)) << 40;
  }
  Order.setComment("// order " + std::to_string(Id), Json::commentBefore);
  return Order;
}

Json::Value readBack(const Json::Value &Document, const char *Indentation) {
  Json::StreamWriterBuilder Writer;
  Writer["indentation"] = Indentation;
  Writer["commentStyle"] = *Indentation ? "All" : "None";
  std::string Text = Json::writeString(Writer, Document), Errors;
  add_text(Text.c_str());

  Json::Value Copy;
  std::istringstream Stream(Text);
  require(Json::parseFromStream(Json::CharReaderBuilder(), Stream, &Copy, &Errors), "reading");
  return Copy;
}

void reportMistakes() {
  Json::CharReaderBuilder Builder;
  Json::CharReaderBuilder::strictMode(&Builder.settings_);
  std::unique_ptr<Json::CharReader> Reader(Builder.newCharReader());
  std::string Text = R"({"id": 1, "id": 2})", Errors;
  Json::Value Value;
  require(!Reader->parse(Text.data(), Text.data() + Text.size(), &Value, &Errors), "strictness");
  fputs(Errors.c_str(), stdout);
  try {
    add_number(Json::Value("seven").asInt());
  } catch (const Json::Exception &Error) {
    puts(Error.what());
  }
}

} // namespace

int main() {
  Json::Value Document;
  for (int Id = 0; Id < 6000; ++Id)
    Document["orders"].append(makeOrder(Id));
  Json::Value Copy = readBack(Document, "  ");
  require(Copy == readBack(Document, ""), "both styles hold the same");

  Json::Value Totals(Json::objectValue);
  for (Json::Value &Order : Copy["orders"]) {
    Order.removeMember("coupon");
    if (!Order.get("paid", false).asBool())
      continue;
    Json::Value &Total = Totals[Order["customer"].asString()];
    for (const Json::Value &Item : Order["items"])
      Total = Total.asDouble() + Item["price"].asDouble();
  }
  for (const std::string &Name : Totals.getMemberNames())
    add_text((Name + Totals[Name].asString()).c_str());

  reportMistakes();
  fputs(Json::Path(".orders[7].items[0]").resolve(Copy).toStyledString().c_str(), stdout);
  printf("%u customers, digest %x\n", Totals.size(), digest);
}
