# make && make install PREFIX=/usr/local

PREFIX ?= /usr/local
PROFILE ?= release
CARGO_TARGET_DIR ?= ../../target

built := $(CARGO_TARGET_DIR)/$(PROFILE:dev=debug)
root := $(DESTDIR)$(PREFIX)
version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../../Cargo.toml)

.PHONY: build install

build:
	cargo build --locked --package leaseq-c --profile $(PROFILE) --target-dir "$(CARGO_TARGET_DIR)"

# It does not build, so it needs no Rust under sudo.
install:
	install -d "$(root)/include" "$(root)/lib/pkgconfig"
	install -m 644 include/leaseq.h "$(root)/include"
	install -m 644 "$(built)/libleaseq_c.a" "$(root)/lib/libleaseq.a"
	install -m 755 "$(built)/libleaseq_c.so" "$(root)/lib/libleaseq.so.0"
	ln -sf libleaseq.so.0 "$(root)/lib/libleaseq.so"
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@VERSION@|$(version)|' leaseq.pc.in >"$(root)/lib/pkgconfig/leaseq.pc"
