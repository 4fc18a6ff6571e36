#include "coord/ring/hasher.h"

#include "base/memory.h"
#include "base/require.h"

#include <endian.h>
#include <openssl/evp.h>

struct ring_hasher {
    EVP_MD *md5;
    EVP_MD_CTX *context;
};

struct ring_hasher *ring_hasher_create(void)
{
    struct ring_hasher *hasher = memory_allocate(sizeof *hasher);
    /* MD5 only spreads keys here, so a FIPS policy has no say. */
    hasher->md5 = EVP_MD_fetch(NULL, "MD5", "-fips");
    hasher->context = EVP_MD_CTX_new();
    REQUIRE(hasher->md5 != NULL && hasher->context != NULL);
    return hasher;
}

void ring_hasher_destroy(struct ring_hasher *hasher)
{
    EVP_MD_CTX_free(hasher->context);
    EVP_MD_free(hasher->md5);
    free(hasher);
}

uint64_t ring_hasher_position(struct ring_hasher *hasher, struct slice key)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    bool hashed = EVP_DigestInit_ex2(hasher->context, hasher->md5, NULL) == 1 &&
                  EVP_DigestUpdate(hasher->context, key.data, key.size) == 1 &&
                  EVP_DigestFinal_ex(hasher->context, digest, NULL) == 1;
    REQUIRE(hashed);
    uint64_t position = 0;
    memcpy(&position, digest, sizeof position);
    return be64toh(position);
}
