// Encrypts and decrypts with several ciphers, authenticates with several hashes, and prints a
// digest.

#include "tomcrypt.h"
#include "digest.h"

enum { SIZE = 1024, KEY_SIZE = 16 };
static unsigned char text[SIZE], hidden[SIZE], restored[SIZE];

static void check(int status) { require(status == CRYPT_OK, error_to_string(status)); }

static void use_cipher(const struct ltc_cipher_descriptor *descriptor) {
  static symmetric_CBC state;
  const int cipher = register_cipher(descriptor);
  check(cbc_start(cipher, text + KEY_SIZE, text, KEY_SIZE, 0, &state));
  check(cbc_encrypt(text, hidden, SIZE, &state));
  check(cbc_setiv(text + KEY_SIZE, descriptor->block_length, &state));
  check(cbc_decrypt(hidden, restored, SIZE, &state));
  require(!mem_neq(text, restored, SIZE), descriptor->name);
  add_bytes(hidden, SIZE);
}

static void use_hash(const struct ltc_hash_descriptor *descriptor) {
  unsigned char code[MAXBLOCKSIZE], line[2 * MAXBLOCKSIZE];
  unsigned long code_size = sizeof code, line_size = sizeof line;
  check(hmac_memory(register_hash(descriptor), text, KEY_SIZE, text, SIZE, code, &code_size));
  check(base64_encode(code, code_size, line, &line_size));
  add_bytes(line, line_size);
}

int main(void) {
  const struct ltc_cipher_descriptor *ciphers[] = {&aes_desc,     &twofish_desc, &rc6_desc,
                                                   &noekeon_desc, &kasumi_desc,  &xtea_desc};
  const struct ltc_hash_descriptor *hashes[] = {&md4_desc,        &sha1_desc,     &sha256_desc,
                                                &sha512_desc,     &sha3_256_desc, &rmd128_desc,
                                                &blake2s_256_desc};
  for (size_t index = 0; index < SIZE; ++index)
    text[index] = random_below(256);
  for (size_t index = 0; index < sizeof ciphers / sizeof *ciphers; ++index)
    use_cipher(ciphers[index]);
  for (size_t index = 0; index < sizeof hashes / sizeof *hashes; ++index)
    use_hash(hashes[index]);
  printf("digest %x\n", digest);
  return 0;
}
