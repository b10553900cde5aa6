"""What every package says about itself."""

from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
VERSION = (SOURCE / "common/version.h").read_text().split('"')[1]
MAINTAINER = "The gputrace authors"
SUMMARY = "Records and explains a program's calls to CUDA, cuDNN, cuBLAS and NCCL"
DESCRIPTION = """A preloaded library records the GPU calls of an unchanged program, and its crash
if it has one. The gputrace command shows where the time and memory went, which
libraries were loaded, and what went wrong."""

# The demangler is linked into the reader of every package.
LIBIBERTY_NOTICE = """libiberty, of which gputrace contains the C++ demangler
Copyright Free Software Foundation, Inc.
Licence: GPL-2.0-or-later, with unlimited permission to link it into other programs and to distribute those
Source: https://gcc.gnu.org/git/?p=gcc.git;a=tree;f=libiberty
"""
