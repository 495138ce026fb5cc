// The cryptography of a connected device: it checks the signature of an update, agrees on a key,
// and exchanges messages under three ciphers. The generator's seed is fixed, so every run is alike.

#include "digest.h"

#include "mbedtls/cipher.h"
#include "mbedtls/ecdh.h"
#include "mbedtls/hkdf.h"
#include "mbedtls/hmac_drbg.h"
#include "mbedtls/pk.h"

#include <string.h>

#define CHECK(call) require((call) == 0, #call)
#define RANDOM mbedtls_hmac_drbg_random, &generator

enum { KEY_BYTES = 32, TAG_BYTES = 16, MESSAGE_BYTES = 512, MESSAGES = 100 };

static mbedtls_hmac_drbg_context generator;

static void sign_and_verify_update(void) {
  static unsigned char update[1024], pem[256], signature[MBEDTLS_PK_SIGNATURE_MAX_SIZE];
  unsigned char hash[32];
  size_t length;
  mbedtls_pk_context vendor, device;
  mbedtls_pk_init(&vendor);
  mbedtls_pk_init(&device);
  CHECK(mbedtls_pk_setup(&vendor, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY)));
  CHECK(mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(vendor), RANDOM));
  CHECK(mbedtls_pk_write_pubkey_pem(&vendor, pem, sizeof pem));
  CHECK(mbedtls_pk_parse_public_key(&device, pem, strlen((char *)pem) + 1));
  fputs((char *)pem, stdout);

  CHECK(mbedtls_hmac_drbg_random(&generator, update, sizeof update));
  CHECK(mbedtls_md(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), update, sizeof update, hash));
  CHECK(mbedtls_pk_sign(&vendor, MBEDTLS_MD_SHA256, hash, 0, signature, &length, RANDOM));
  CHECK(mbedtls_pk_verify(&device, MBEDTLS_MD_SHA256, hash, 0, signature, length));
  add_bytes(signature, length);
  mbedtls_pk_free(&vendor);
  mbedtls_pk_free(&device);
}

static void agree_on_key(unsigned char key[KEY_BYTES]) {
  unsigned char message[64], secrets[2][32];
  const unsigned char *next = message;
  size_t length;
  mbedtls_ecdh_context server, device;
  mbedtls_ecdh_init(&server);
  mbedtls_ecdh_init(&device);
  CHECK(mbedtls_ecdh_setup(&server, MBEDTLS_ECP_DP_CURVE25519));
  CHECK(mbedtls_ecdh_make_params(&server, &length, message, sizeof message, RANDOM));
  CHECK(mbedtls_ecdh_read_params(&device, &next, message + length));
  CHECK(mbedtls_ecdh_make_public(&device, &length, message, sizeof message, RANDOM));
  CHECK(mbedtls_ecdh_read_public(&server, message, length));
  CHECK(mbedtls_ecdh_calc_secret(&server, &length, secrets[0], sizeof secrets[0], RANDOM));
  CHECK(mbedtls_ecdh_calc_secret(&device, &length, secrets[1], sizeof secrets[1], RANDOM));
  CHECK(memcmp(secrets[0], secrets[1], length));
  CHECK(mbedtls_hkdf(mbedtls_md_info_from_type(MBEDTLS_MD_SHA512), NULL, 0, secrets[0], length,
                     NULL, 0, key, KEY_BYTES));
  mbedtls_ecdh_free(&server);
  mbedtls_ecdh_free(&device);
}

static void exchange_messages(mbedtls_cipher_type_t type, const unsigned char key[KEY_BYTES]) {
  static unsigned char plain[MESSAGE_BYTES], sealed[MESSAGE_BYTES + TAG_BYTES],
      opened[MESSAGE_BYTES];
  unsigned char nonce[12] = {type};
  size_t length;
  mbedtls_cipher_context_t cipher;
  mbedtls_cipher_init(&cipher);
  CHECK(mbedtls_cipher_setup(&cipher, mbedtls_cipher_info_from_type(type)));
  CHECK(mbedtls_cipher_setkey(&cipher, key, 8 * KEY_BYTES, MBEDTLS_ENCRYPT));
  for (int index = 0; index < MESSAGES; ++index) {
    nonce[1] = index;
    memset(plain, index, sizeof plain);
    CHECK(mbedtls_cipher_auth_encrypt_ext(&cipher, nonce, sizeof nonce, NULL, 0, plain,
                                          sizeof plain, sealed, sizeof sealed, &length, TAG_BYTES));
    add_bytes(sealed, length);
    CHECK(mbedtls_cipher_auth_decrypt_ext(&cipher, nonce, sizeof nonce, NULL, 0, sealed, length,
                                          opened, sizeof opened, &length, TAG_BYTES));
    CHECK(memcmp(plain, opened, sizeof plain));
  }
  printf("%s: digest %x\n", mbedtls_cipher_get_name(&cipher), digest);
  mbedtls_cipher_free(&cipher);
}

int main(void) {
  static const unsigned char seed[] = "a workload";
  unsigned char key[KEY_BYTES];
  mbedtls_hmac_drbg_init(&generator);
  CHECK(mbedtls_hmac_drbg_seed_buf(&generator, mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), seed,
                                   sizeof seed));
  sign_and_verify_update();
  agree_on_key(key);
  exchange_messages(MBEDTLS_CIPHER_AES_256_GCM, key);
  exchange_messages(MBEDTLS_CIPHER_AES_256_CCM, key);
  exchange_messages(MBEDTLS_CIPHER_CHACHA20_POLY1305, key);
  return 0;
}
