// Generates a ledger as text, parses it into hash tables and B-trees, and prints a summary.

#include "digest.h"

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "absl/time/time.h"

#include <algorithm>
#include <memory>

namespace {

struct Payment {
  absl::Time Time;
  absl::Duration Delay;
  double Amount;
};

struct Account {
  std::string Name;
  absl::InlinedVector<const Payment *, 4> Payments;
  double Total = 0;
};

std::string makeLedger() {
  std::string Text;
  for (int Row = 0; Row < 20000; ++Row) {
    absl::Time Time = absl::FromUnixSeconds(1700000000 + 613 * Row);
    absl::StrAppendFormat(&Text, "client_%03d;", random_below(400));
    absl::StrAppend(&Text, absl::FormatTime(Time, absl::UTCTimeZone()), ";",
                    absl::FormatDuration(absl::Seconds(random_below(9000))), ";");
    absl::StrAppendFormat(&Text, "%.2f\n", random_below(80000) / 4.0);
  }
  return Text;
}

std::unique_ptr<Payment> parsePayment(const std::vector<absl::string_view> &Fields) {
  auto Parsed = std::make_unique<Payment>();
  require(absl::ParseTime(absl::RFC3339_full, Fields[1], &Parsed->Time, nullptr), "the time");
  require(absl::ParseDuration(Fields[2], &Parsed->Delay), "the delay");
  require(absl::SimpleAtod(Fields[3], &Parsed->Amount), "the amount");
  return Parsed;
}

} // namespace

int main() {
  std::vector<std::unique_ptr<Payment>> Payments;
  absl::flat_hash_map<std::string, std::unique_ptr<Account>> Accounts;
  absl::btree_map<absl::CivilMonth, absl::InlinedVector<Account *, 2>> LateByMonth;
  absl::flat_hash_set<const Payment *> Late;
  absl::flat_hash_set<const Account *> Debtors;
  for (absl::string_view Line : absl::StrSplit(makeLedger(), '\n', absl::SkipEmpty())) {
    std::vector<absl::string_view> Fields = absl::StrSplit(Line, ';');
    const Payment *Paid = Payments.emplace_back(parsePayment(Fields)).get();
    std::unique_ptr<Account> &Payer = Accounts[Fields[0]];
    if (!Payer)
      Payer = std::make_unique<Account>(absl::StrReplaceAll(Fields[0], {{"_", " "}}));
    Payer->Payments.push_back(Paid);
    Payer->Total += Paid->Amount;
    if (Paid->Delay > absl::Minutes(149)) {
      Late.insert(Paid);
      Debtors.insert(Payer.get());
      LateByMonth[absl::ToCivilMonth(Paid->Time, absl::UTCTimeZone())].push_back(Payer.get());
    }
  }

  for (auto &[Month, Payers] : LateByMonth) {
    std::stable_sort(Payers.begin(), Payers.end(),
                     [](const Account *A, const Account *B) { return A->Total > B->Total; });
    absl::btree_set<std::string> Names;
    for (const Account *Payer : Payers)
      Names.insert(Payer->Name);
    add_text(absl::Base64Escape(absl::StrJoin(Names, ", ")).c_str());
    puts(absl::Substitute("$0: $1 owes most", absl::FormatCivilTime(Month), Payers[0]->Name)
             .c_str());
  }
  absl::PrintF("%d late payments from %d accounts, digest %x\n", Late.size(), Debtors.size(),
               digest);
}
