-- Questions a small lending library might ask. Try: tinysql-tui --data data/library.sql
-- There are so few that the model soon learns them by heart, and the curve shows it.

SELECT title FROM books;
SELECT title, author FROM books ORDER BY title;
SELECT COUNT(*) FROM books WHERE genre = 'poetry';
SELECT title FROM books WHERE year < 1900;
SELECT author, COUNT(*) FROM books GROUP BY author;
SELECT genre, AVG(pages) FROM books GROUP BY genre;
SELECT name FROM members WHERE joined > 2020;
SELECT town, COUNT(*) FROM members GROUP BY town ORDER BY COUNT(*) DESC;
SELECT MAX(pages) FROM books WHERE genre = 'history';
SELECT title FROM books ORDER BY pages DESC LIMIT 5;
SELECT COUNT(*) FROM loans WHERE returned IS NULL;
SELECT member, COUNT(*) FROM loans GROUP BY member HAVING COUNT(*) > 3;
SELECT DISTINCT genre FROM books;
SELECT name FROM members ORDER BY joined LIMIT 10;
SELECT title FROM books WHERE title LIKE '%sea%';
SELECT SUM(fine) FROM loans WHERE due < '2024-01-01';
SELECT title, year FROM books WHERE genre = 'travel' AND year > 1950;

/* A query may run over several lines. */
SELECT name, title
FROM loans
JOIN members ON members.id = loans.member
JOIN books ON books.id = loans.book
WHERE returned IS NULL;

SELECT title FROM books
WHERE id NOT IN (SELECT book FROM loans);

select min(year) from books;
select author from books where genre = 'poetry' order by author;
select count(distinct member) from loans;
select book, count(*) from loans group by book order by count(*) desc limit 3;
select name from members where town = 'Eastwick';
select avg(fine) from loans where fine > 0;
select year, count(*) from books group by year;
select title from books where pages between 100 and 200;
select name, town from members order by name;
select member, sum(fine) from loans group by member;
select title from books where author like 'B%' limit 10;
select count(*) from members where joined = 2020;
select due from loans where returned is null order by due;
select genre, max(year) from books group by genre;
select distinct town from members;
select title, pages from books where pages > 200 order by pages;
select author, min(year) from books where genre = 'history' group by author;
select count(*) from loans where fine > 5 and returned is null;
select name from members where id in (select member from loans where fine > 0);
select town, max(joined) from members group by town limit 3;
select distinct author from books where year between 1900 and 1950 order by author desc;
