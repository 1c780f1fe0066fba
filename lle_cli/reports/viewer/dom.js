"use strict";
// The viewer's scripts are concatenated into one, which begins with this file.
// File names are untrusted: assign them to textContent, never to innerHTML.

const $ = (id) => document.getElementById(id);
const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const pageData = JSON.parse($("page-data").textContent);
