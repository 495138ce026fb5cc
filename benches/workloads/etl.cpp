// The firmware of a sensor hub: it frames readings, passes them through a queue, checks and decodes
// them, keeps statistics and alarms in containers of fixed capacity, and writes reports.

#include "digest.h"

#include <etl/algorithm.h>
#include <etl/bitset.h>
#include <etl/byte_stream.h>
#include <etl/circular_buffer.h>
#include <etl/crc16_ccitt.h>
#include <etl/crc32.h>
#include <etl/delegate.h>
#include <etl/deque.h>
#include <etl/flat_map.h>
#include <etl/list.h>
#include <etl/map.h>
#include <etl/numeric.h>
#include <etl/optional.h>
#include <etl/pool.h>
#include <etl/priority_queue.h>
#include <etl/queue.h>
#include <etl/set.h>
#include <etl/string.h>
#include <etl/string_stream.h>
#include <etl/to_string.h>
#include <etl/unordered_map.h>
#include <etl/vector.h>

namespace {

constexpr unsigned Sensors = 24;

struct Reading {
  uint8_t Sensor;
  int16_t Value;
  uint32_t Time;

  bool operator<(const Reading &Other) const { return Value < Other.Value; }
};

using Frame = etl::array<char, 9>;
using Name = etl::string<15>;

Frame encode(const Reading &Sample) {
  Frame Bytes;
  etl::byte_stream_writer Writer(Bytes.data(), Bytes.size(), etl::endian::big);
  Writer.write(Sample.Sensor);
  Writer.write(Sample.Value);
  Writer.write(Sample.Time);
  Writer.write(etl::crc16_ccitt(Bytes.begin(), Bytes.end() - 2).value());
  return Bytes;
}

etl::optional<Reading> decode(const Frame &Bytes) {
  etl::byte_stream_reader Reader(Bytes.data(), Bytes.size(), etl::endian::big);
  Reading Sample{*Reader.read<uint8_t>(), *Reader.read<int16_t>(), *Reader.read<uint32_t>()};
  if (*Reader.read<uint16_t>() != etl::crc16_ccitt(Bytes.begin(), Bytes.end() - 2).value())
    return etl::nullopt;
  return Sample;
}

Name nameOf(unsigned Sensor) {
  Name Text(Sensor % 2 ? "heat-" : "flow-");
  etl::to_string(Sensor, Text, etl::format_spec().width(2).fill('0'), /*append=*/true);
  return Text;
}

class Hub {
public:
  void receive(const Reading &Sample) {
    History[Sample.Sensor].push(Sample.Value);
    LastSeen[Sample.Sensor] = Sample.Time;
    Active.set(Sample.Sensor);
    if (Recent.full())
      Recent.pop_front();
    Recent.push_back(Sample);
    if (Sample.Value > 900 && !Alarms.full()) {
      Alarms.push(Sample);
      ++AlarmCounts[nameOf(Sample.Sensor)];
    }
  }

  const etl::istring &report(uint32_t Now) {
    Text.clear();
    etl::string_stream Stream(Text);
    Stream << Active.count() << " active, median " << median() << ", levels " << levels();
    serveAlarms(Now);
    for (const Reading *Alarm : Open)
      Stream << ", " << nameOf(Alarm->Sensor) << "=" << Alarm->Value;
    for (const auto &[Sensor, Count] : AlarmCounts)
      add_number(etl::crc32(Sensor.begin(), Sensor.end()).value() + Count);
    Active.reset();
    return Text;
  }

private:
  int median() const {
    etl::vector<Reading, 32> Sorted(Recent.begin(), Recent.end());
    etl::sort(Sorted.begin(), Sorted.end());
    return Sorted[Sorted.size() / 2].Value;
  }

  // The number of different averages among the sensors, in whole hundreds.
  size_t levels() const {
    etl::set<int, Sensors> Levels;
    for (const auto &[Sensor, Values] : History)
      Levels.insert(etl::accumulate(Values.begin(), Values.end(), 0) / int(Values.size()) / 100);
    return Levels.size();
  }

  // Closes the alarms whose sensors have reported again, and opens the most urgent new ones.
  void serveAlarms(uint32_t Now) {
    for (auto Alarm = Open.begin(); Alarm != Open.end();) {
      if (LastSeen.at((*Alarm)->Sensor) + 20 > Now) {
        Storage.destroy(*Alarm);
        Alarm = Open.erase(Alarm);
      } else {
        ++Alarm;
      }
    }
    for (; !Alarms.empty() && !Open.full(); Alarms.pop())
      Open.push_back(Storage.create(Alarms.top()));
    Open.sort([](const Reading *A, const Reading *B) { return A->Time < B->Time; });
  }

  etl::map<uint8_t, etl::circular_buffer<int16_t, 8>, Sensors> History;
  etl::unordered_map<uint8_t, uint32_t, Sensors> LastSeen;
  etl::flat_map<Name, unsigned, Sensors> AlarmCounts;
  etl::priority_queue<Reading, 16> Alarms;
  etl::pool<Reading, 4> Storage;
  etl::list<Reading *, 4> Open;
  etl::deque<Reading, 32> Recent;
  etl::bitset<Sensors> Active;
  etl::string<127> Text;
};

Hub TheHub;
etl::queue<Frame, 8> Wire;

} // namespace

int main() {
  auto Deliver = etl::delegate<void(const Reading &)>::create<Hub, &Hub::receive>(TheHub);
  unsigned Lost = 0;
  for (uint32_t Time = 1; Time <= 30000; ++Time) {
    Frame Bytes = encode({uint8_t(random_below(Sensors)), int16_t(random_below(1000)), Time});
    if (Time % 97 == 0)
      Bytes[random_below(Bytes.size())] ^= 4;
    Wire.push(Bytes);
    if (!Wire.full())
      continue;
    for (; !Wire.empty(); Wire.pop()) {
      if (etl::optional<Reading> Sample = decode(Wire.front()))
        Deliver(*Sample);
      else
        ++Lost;
    }
    if (Time % 40 == 0) {
      const etl::istring &Report = TheHub.report(Time);
      add_text(Report.c_str());
      if (Time % 10000 == 0)
        puts(Report.c_str());
    }
  }
  printf("%u frames lost, digest %x\n", Lost, digest);
}
