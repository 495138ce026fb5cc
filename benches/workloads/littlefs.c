// Formats a flash in memory, then writes, renames, removes and lists files, and prints a digest.

#include "lfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_SIZE = 512, BLOCKS = 256, FILES = 24, ROUNDS = 40 };

static unsigned char flash[BLOCKS][BLOCK_SIZE];

static int read_flash(const struct lfs_config *config, lfs_block_t block, lfs_off_t offset,
                      void *bytes, lfs_size_t count) {
  memcpy(bytes, &flash[block][offset], count);
  return 0;
}

static int program_flash(const struct lfs_config *config, lfs_block_t block, lfs_off_t offset,
                         const void *bytes, lfs_size_t count) {
  memcpy(&flash[block][offset], bytes, count);
  return 0;
}

static int erase_flash(const struct lfs_config *config, lfs_block_t block) {
  memset(flash[block], 0xff, BLOCK_SIZE);
  return 0;
}

static int sync_flash(const struct lfs_config *config) { return 0; }

static const struct lfs_config CONFIG = {
    .read = read_flash,
    .prog = program_flash,
    .erase = erase_flash,
    .sync = sync_flash,
    .read_size = 16,
    .prog_size = 16,
    .block_size = BLOCK_SIZE,
    .block_count = BLOCKS,
    .block_cycles = 50,
    .cache_size = 64,
    .lookahead_size = 16,
};

static int check(int result) {
  if (result < 0)
    exit(-result);
  return result;
}

int main(void) {
  static lfs_t disk;
  lfs_file_t file;
  char name[LFS_NAME_MAX + 8];
  check(lfs_format(&disk, &CONFIG));
  check(lfs_mount(&disk, &CONFIG));
  check(lfs_mkdir(&disk, "logs"));
  for (int index = 0; index < FILES * ROUNDS; ++index) {
    snprintf(name, sizeof name, "logs/%d", index % FILES);
    check(lfs_file_open(&disk, &file, name, LFS_O_RDWR | LFS_O_CREAT));
    check(lfs_file_seek(&disk, &file, 0, LFS_SEEK_END));
    check(lfs_file_write(&disk, &file, name, strlen(name)));
    if (index % 101 == 0)
      check(lfs_file_truncate(&disk, &file, 3));
    check(lfs_file_close(&disk, &file));
    if (index % 97 == 0)
      check(index % 2 ? lfs_remove(&disk, name) : lfs_rename(&disk, name, "old"));
  }

  lfs_dir_t folder;
  struct lfs_info entry;
  unsigned digest = 0;
  check(lfs_dir_open(&disk, &folder, "logs"));
  while (check(lfs_dir_read(&disk, &folder, &entry))) {
    if (entry.type != LFS_TYPE_REG)
      continue;
    snprintf(name, sizeof name, "logs/%s", entry.name);
    check(lfs_file_open(&disk, &file, name, LFS_O_RDONLY));
    for (unsigned char byte; check(lfs_file_read(&disk, &file, &byte, 1));)
      digest = digest * 31 + byte;
    check(lfs_file_close(&disk, &file));
  }
  check(lfs_dir_close(&disk, &folder));
  printf("%d blocks, digest %x\n", check(lfs_fs_size(&disk)), digest);
  return lfs_unmount(&disk);
}
