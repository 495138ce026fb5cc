// Makes keys, signs, verifies and encrypts as a small device would, and prints a digest.

#include "bearssl.h"
#include "digest.h"

enum { SIZE = 1024, RSA_BITS = 768 };
static unsigned char text[SIZE], hash[64];
static br_hmac_drbg_context generator;

static void hash_text(const br_hash_class *kind) {
  br_hash_compat_context context;
  kind->init(&context.vtable);
  kind->update(&context.vtable, text, SIZE);
  kind->out(&context.vtable, hash);
  add_bytes(hash, sizeof hash);
}

static void sign_with_rsa(void) {
  unsigned char private_bytes[BR_RSA_KBUF_PRIV_SIZE(RSA_BITS)];
  unsigned char public_bytes[BR_RSA_KBUF_PUB_SIZE(RSA_BITS)], signature[RSA_BITS / 8];
  br_rsa_private_key private_key;
  br_rsa_public_key public_key;
  require(br_rsa_i31_keygen(&generator.vtable, &private_key, private_bytes, &public_key,
                            public_bytes, RSA_BITS, 0),
          "an RSA key");
  require(br_rsa_i31_pkcs1_sign(BR_HASH_OID_SHA256, hash, 32, &private_key, signature), "signing");
  require(
      br_rsa_i31_pkcs1_vrfy(signature, sizeof signature, BR_HASH_OID_SHA256, 32, &public_key, hash),
      "verifying");
  add_bytes(signature, sizeof signature);
}

static void sign_on_curve(const br_ec_impl *curves, int curve) {
  unsigned char private_bytes[BR_EC_KBUF_PRIV_MAX_SIZE], public_bytes[BR_EC_KBUF_PUB_MAX_SIZE];
  unsigned char signature[160];
  br_ec_private_key private_key;
  br_ec_public_key public_key;
  require(br_ec_keygen(&generator.vtable, curves, &private_key, private_bytes, curve), "a key");
  br_ec_compute_pub(curves, &public_key, public_bytes, &private_key);
  const size_t size =
      br_ecdsa_i31_sign_asn1(curves, &br_sha256_vtable, hash, &private_key, signature);
  require(br_ecdsa_i31_vrfy_asn1(curves, hash, 32, &public_key, signature, size), "verifying");
  add_bytes(signature, size);
}

static void encrypt_text(void) {
  br_aes_ct_ctr_keys keys;
  br_gcm_context gcm;
  unsigned char tag[16];
  br_aes_ct_ctr_init(&keys, hash, 16);
  br_gcm_init(&gcm, &keys.vtable, br_ghash_ctmul);
  br_gcm_reset(&gcm, hash + 16, 12);
  br_gcm_flip(&gcm);
  br_gcm_run(&gcm, 1, text, SIZE);
  br_gcm_get_tag(&gcm, tag);
  br_poly1305_ctmul_run(hash, tag, text, SIZE, hash, 8, tag, br_chacha20_ct_run, 1);
  add_bytes(tag, sizeof tag);
}

int main(void) {
  br_hmac_drbg_init(&generator, &br_sha256_vtable, "seed", 4);
  br_hmac_drbg_generate(&generator, text, SIZE);
  hash_text(&br_md5_vtable);
  hash_text(&br_sha1_vtable);
  hash_text(&br_sha512_vtable);
  sign_with_rsa();
  sign_on_curve(&br_ec_all_m31, BR_EC_secp256r1);
  sign_on_curve(&br_ec_all_m31, BR_EC_secp384r1);
  encrypt_text();
  printf("digest %x\n", digest);
  return 0;
}
