#!/usr/bin/env node
// This file must parse on old Node.js versions, so that require-node.js can report the version.
import './require-node.js';
import module from 'node:module';

module.enableCompileCache();
void import('../cli/main.ts').then(({ main }) => main());
