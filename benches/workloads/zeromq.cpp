// Passes numbered messages between sockets of three patterns, all within the process.

#include "digest.h"

#include <zmq.h>

namespace {

void exchange(void *Context, const char *Address, int SenderType, int ReceiverType) {
  void *Sender = zmq_socket(Context, SenderType), *Receiver = zmq_socket(Context, ReceiverType);
  require(!zmq_bind(Receiver, Address) && !zmq_connect(Sender, Address), "connecting");
  for (int Index = 0; Index < 20000; ++Index) {
    char Text[64];
    int Length = snprintf(Text, sizeof Text, "message %u", random_below(1000));
    require(zmq_send(Sender, Text, Length, 0) == Length, "sending");
    require(zmq_recv(Receiver, Text, sizeof Text, 0) == Length, "receiving");
    add_bytes(Text, Length);
  }
  printf("%s: digest %x\n", Address, digest);
  zmq_close(Sender);
  zmq_close(Receiver);
}

} // namespace

int main() {
  void *Context = zmq_ctx_new();
  exchange(Context, "inproc://pipeline", ZMQ_PUSH, ZMQ_PULL);
  exchange(Context, "inproc://pair", ZMQ_PAIR, ZMQ_PAIR);
  exchange(Context, "inproc://dealers", ZMQ_DEALER, ZMQ_DEALER);
  return zmq_ctx_term(Context);
}
